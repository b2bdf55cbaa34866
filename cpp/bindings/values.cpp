// What each step does to a few numbers. NumPy's overhead on these would rival the environment's
// time.
#include <pybind11/numpy.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "bindings/plain_function.h"

namespace rlctl {
namespace {

constexpr int kPlain = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;

bool is_plain(const py::array& array) { return (array.flags() & kPlain) == kPlain; }

// Whether `value` is an ndarray that a copy of bytes turns into one like `model`, apart from the
// sizes of its first `free_axes`.
bool is_like(py::handle value, const py::array& model, py::ssize_t free_axes = 0) {
  if (Py_TYPE(value.ptr()) != Py_TYPE(model.ptr())) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  const py::ssize_t skipped = std::min(free_axes, model.ndim());
  return is_plain(array) && array.dtype().is(model.dtype()) && array.ndim() == model.ndim() &&
         std::equal(array.shape() + skipped, array.shape() + array.ndim(), model.shape() + skipped);
}

// A new array of the same type and shape. pybind11's constructor would allocate two vectors.
py::array empty_like(const py::array& model) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, model.dtype().release().ptr(), static_cast<int>(model.ndim()),
      reinterpret_cast<const Py_intptr_t*>(model.shape()), nullptr, nullptr, 0, nullptr);
  if (!made) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(made);
}

template <typename T>
bool all_finite_as(const py::array& array) {
  const auto* values = static_cast<const T*>(array.data());
  int faults = 0;
  for (py::ssize_t i = 0, count = array.size(); i < count; ++i) {
    faults |= !(std::abs(values[i]) <= std::numeric_limits<T>::max());
  }
  return !faults;
}

bool all_finite(const py::array& array) {
  const py::dtype type = array.dtype();
  if (type.kind() != 'f') return true;
  if (is_plain(array) && type.byteorder() == '=') {
    if (type.itemsize() == sizeof(float)) return all_finite_as<float>(array);
    if (type.itemsize() == sizeof(double)) return all_finite_as<double>(array);
  }
  return all_finite_as<double>(py::array_t<double, kPlain | py::array::forcecast>(array));
}

// Copies a value that is like `model` and finite, and hands any other to `otherwise`.
py::object finite_copier(const py::array& model, const py::function& otherwise) {
  return plain_function<1>("copy", [=](PyObject* const* arguments) -> py::object {
    const py::handle value = arguments[0];
    if (!is_like(value, model)) return otherwise(value);
    py::array copy = empty_like(model);
    std::memcpy(copy.mutable_data(), py::reinterpret_borrow<py::array>(value).data(),
                copy.nbytes());
    return all_finite(copy) ? py::object(copy) : otherwise(value);
  });
}

// Does `target[...] = value`. An array of fewer rows of the same kind fills the first rows.
py::object setter(py::array target) {
  if (!is_plain(target) || target.dtype().kind() == 'O') {
    throw py::value_error("the target must be a contiguous array of numbers");
  }
  return plain_function<1>("set", [=, to = target.mutable_data()](PyObject* const* arguments) {
    const auto array = py::reinterpret_borrow<py::array>(arguments[0]);
    if (is_like(array, target, 1) && array.nbytes() <= target.nbytes()) {
      std::memmove(to, array.data(), array.nbytes());
    } else if (PyObject_SetItem(target.ptr(), Py_Ellipsis, arguments[0]) != 0) {
      throw py::error_already_set();
    }
    return py::none();
  });
}

// Does `target[row] = read(value)`, without the call where the value is like a row and finite.
py::object row_writer(py::array target, const py::function& read) {
  if (!is_plain(target) || !target.ndim() || !target.shape(0)) {
    throw py::value_error("the target must be a contiguous array with rows");
  }
  const py::array model(target[py::make_tuple(0, py::ellipsis())]);
  auto* const rows = static_cast<std::byte*>(target.mutable_data());
  return plain_function<2>("write", [=](PyObject* const* arguments) {
    const py::ssize_t row = PyLong_AsSsize_t(arguments[0]);
    if (row < 0 || row >= target.shape(0)) throw py::index_error("there is no such row");
    const auto array = py::reinterpret_borrow<py::array>(arguments[1]);
    if (is_like(array, model) && all_finite(array)) {
      std::memmove(rows + row * model.nbytes(), array.data(), model.nbytes());
    } else {
      target[py::handle(arguments[0])] = read(py::handle(arguments[1]));
    }
    return py::none();
  });
}

// Once an object's `__dict__` has been asked for, Python takes over twice as long to get at its
// attributes, for as long as that dict shares its keys with the class. Taking an item out ends the
// sharing. Here no other thread can see that it is gone.
py::object unshare_keys(PyObject* const* arguments) {
  PyObject* dict = arguments[0];
  if (PyDict_CheckExact(dict) && PyDict_GET_SIZE(dict) > 0 &&
      reinterpret_cast<PyDictObject*>(dict)->ma_values) {
    const py::tuple last = py::handle(dict).attr("popitem")();
    py::handle{dict}[last[0]] = last[1];
  }
  return py::none();
}

}  // namespace

void bind_values(py::module_& module) {
  module.attr("unshare_keys") = plain_function<1>(
      "unshare_keys", [](PyObject* const* arguments) { return unshare_keys(arguments); });
  module.attr("all_finite") = plain_function<1>("all_finite", [](PyObject* const* arguments) {
    return py::bool_(all_finite(py::array(py::reinterpret_borrow<py::object>(arguments[0]))));
  });
  module.def("finite_copier", &finite_copier);
  module.def("setter", &setter);
  module.def("row_writer", &row_writer);
}

}  // namespace rlctl
