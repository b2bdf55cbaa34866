// The numbers in an environment's `info`. Python would spend on them a tenth of a quick step.
#include <cmath>
#include <string_view>

#include "bindings/arrays.h"
#include "bindings/plain_function.h"

namespace rlctl {
namespace {

constexpr int kDeepestInfo = 3;

// A finite number or a flag, of Python or any library, alone or as an array's only item. Else NaN.
double number_in(py::handle value) {
  PyObject* const object = value.ptr();
  double number = NAN;
  if (PyFloat_Check(object)) {
    number = PyFloat_AS_DOUBLE(object);
  } else if (Py_TYPE(object) == py::detail::npy_api::get().PyArray_Type_) {
    const auto array = py::reinterpret_borrow<py::array>(value);
    const bool is_numeric =
        std::string_view("biuf").find(array.dtype().kind()) != std::string::npos;
    if (is_numeric && array.size() == 1) number = array.attr("item")().cast<double>();
  } else if (const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
             methods && methods->nb_float && !PyUnicode_Check(object) && !PyBytes_Check(object) &&
             !PyComplex_Check(object)) {
    number = PyFloat_AsDouble(object);
    if (number == -1 && PyErr_Occurred()) {
      if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
      PyErr_Clear();
      return NAN;
    }
  }
  return std::isfinite(number) ? number : NAN;
}

// Holds each item while it is visited, since converting one may run code that changes the dict.
template <typename Visit>
void for_each_item(py::handle dict, Visit visit) {
  PyObject *key = nullptr, *value = nullptr;
  for (py::ssize_t place = 0; PyDict_Next(dict.ptr(), &place, &key, &value);) {
    visit(py::reinterpret_borrow<py::object>(key), py::reinterpret_borrow<py::object>(value));
  }
}

// A copy with nothing but floats and flags, which can be sent to another process.
py::dict numbers_in(py::handle info, int depth) {
  py::dict numbers;
  for_each_item(info, [&](const py::object& given, const py::object& value) {
    const bool is_plain = PyUnicode_CheckExact(given.ptr()) || PyLong_CheckExact(given.ptr());
    const auto key = [&] { return is_plain ? given : py::object(py::str(given)); };
    if (PyDict_Check(value.ptr())) {
      if (depth < kDeepestInfo) numbers[key()] = numbers_in(value, depth + 1);
    } else if (const double number = number_in(value); !std::isnan(number)) {
      const std::string_view type = Py_TYPE(value.ptr())->tp_name;
      const bool is_flag = type == "bool" || type == "numpy.bool";
      numbers[key()] = is_flag ? py::object(py::bool_(number != 0)) : py::float_(number);
    }
  });
  return numbers;
}

// For each figure, the rows' last values, then their sums, then their counts.
class FigureTable {
 public:
  FigureTable(Array<double> table, py::function assign)
      : table_(std::move(table)), assign_(std::move(assign)) {
    if (table_.ndim() != 3 || table_.shape(1) != 3) throw py::value_error("no table of figures");
  }

  py::ssize_t rows() const { return table_.shape(2); }

  // `known` gives a key's column, or for a dict another such dict. `assign_` extends it.
  void add(py::ssize_t row, py::handle info, py::handle known) const {
    for_each_item(info, [&](const py::object& key, const py::object& value) {
      auto place = py::reinterpret_borrow<py::object>(PyDict_GetItem(known.ptr(), key.ptr()));
      if (place && PyLong_Check(place.ptr()) && PyLong_AsLong(place.ptr()) < 0) return;
      const bool is_nested = PyDict_Check(value.ptr());
      const double number = is_nested ? NAN : number_in(value);
      if (!is_nested && std::isnan(number)) return;
      if (!place) place = assign_(known, key, value);
      if (is_nested && PyDict_Check(place.ptr())) return add(row, value, place);
      const long column = !is_nested && PyLong_Check(place.ptr()) ? PyLong_AsLong(place.ptr()) : -1;
      if (column < 0 || column >= table_.shape(0)) return;
      double* const last = values_ + 3 * column * rows() + row;
      *last = number;
      last[rows()] += number;
      last[2 * rows()] += 1;
    });
  }

 private:
  Array<double> table_;
  py::function assign_;
  double* values_ = table_.mutable_data();
};

py::object figure_adder(Array<double> array, const py::dict& known, py::function assign) {
  const FigureTable table(std::move(array), std::move(assign));
  return plain_function<2>("add", [=](PyObject* const* arguments) {
    const py::ssize_t row = PyLong_AsSsize_t(arguments[0]);
    if (row < 0 || row >= table.rows()) throw py::index_error("there is no such row");
    if (!PyDict_Check(arguments[1])) throw py::type_error("info must be a dict");
    table.add(row, arguments[1], known);
    return py::none();
  });
}

}  // namespace

void bind_figures(py::module_& module) {
  module.def("figure_adder", &figure_adder);
  module.def("numbers_in", [](const py::dict& info) { return numbers_in(info, 1); });
}

}  // namespace rlctl
