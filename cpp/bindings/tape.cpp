#include "tape/tape.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/plain_function.h"
#include "tape/instruction_sets.h"

namespace rlctl {
namespace {

tape::Type type_of(const py::dtype& type) {
  using enum tape::Type;
  const auto is = [&](char kind, py::ssize_t size) {
    return type.kind() == kind && type.itemsize() == size;
  };
  if (is('f', 4)) return f32;
  if (is('f', 8)) return f64;
  if (is('i', 8)) return i64;
  if (is('i', 4)) return i32;
  if (is('i', 2)) return i16;
  if (is('i', 1)) return i8;
  if (is('u', 1)) return u8;
  if (is('b', 1)) return boolean;
  throw std::invalid_argument("no kernel takes " + py::str(type).cast<std::string>());
}

// Operands arrive as NumPy views, which are within bounds by construction and keep memory alive.
struct OwningTape : tape::Tape {
  using Tape::Tape;

  void add_arrays(const std::string& kernel, const std::vector<py::array>& arrays,
                  const std::vector<double>& options) {
    std::vector<tape::Operand> operands;
    for (const py::array& array : arrays) {
      operands.push_back({static_cast<char*>(const_cast<void*>(array.data())),
                          type_of(array.dtype()),
                          array.itemsize(),
                          {array.shape(), array.shape() + array.ndim()},
                          {array.strides(), array.strides() + array.ndim()}});
    }
    add(kernel, operands, options);
    alive.insert(alive.end(), arrays.begin(), arrays.end());
  }

  std::vector<py::array> alive;
};

}  // namespace

void bind_tape(py::module_& module) {
  module.def("instruction_sets", &tape::instruction_sets);
  py::class_<OwningTape, std::shared_ptr<OwningTape>>(module, "Tape")
      .def(py::init<const std::string&, int>(), py::arg("instruction_set"), py::arg("threads"))
      .def("add", &OwningTape::add_arrays, py::arg("kernel"), py::arg("operands"),
           py::arg("options"))
      .def(
          "add_call",
          [](OwningTape& self, const py::function& function) {
            self.add_call([function] { function(); });
          },
          py::arg("function"))
      .def_property_readonly("run",
                             [](const std::shared_ptr<OwningTape>& self) {
                               return plain_function<0>("run", [self](PyObject* const*) {
                                 self->run();
                                 return py::none();
                               });
                             })
      .def("__len__", [](const OwningTape& self) { return self.size(); });
}

}  // namespace rlctl
