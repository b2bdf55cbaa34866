// NumPy arrays as arguments and results of functions that take less time than NumPy's own calls.
#pragma once

#include <pybind11/numpy.h>

#include <cstdint>
#include <span>

namespace rlctl {

namespace py = pybind11;

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Whether its memory can be read as it is, as numbers of that type.
template <typename T>
bool is_array_of(py::handle value) {
  // Kept for good, since a static object would be released after Python has gone.
  static PyObject* const type = py::dtype::of<T>().release().ptr();
  constexpr int plain = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if (Py_TYPE(value.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
  const auto* array = py::detail::array_proxy(value.ptr());
  return array->descr == type && (array->flags & plain) == plain;
}

// The value itself, or else a converted copy.
template <typename T>
Array<T> as_array(py::handle value) {
  return is_array_of<T>(value) ? py::reinterpret_borrow<Array<T>>(value)
                               : Array<T>(py::reinterpret_borrow<py::object>(value));
}

// pybind11's constructor would allocate two vectors.
inline py::array new_array(py::dtype type, std::span<const py::ssize_t> shape) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, type.release().ptr(), static_cast<int>(shape.size()),
      reinterpret_cast<const Py_intptr_t*>(shape.data()), nullptr, nullptr, 0, nullptr);
  if (!made) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(made);
}

template <typename T>
Array<T> new_vector(py::ssize_t size) {
  return py::reinterpret_steal<Array<T>>(new_array(py::dtype::of<T>(), {&size, 1}).release());
}

// A step's `rows`: the numbers of some of `count` environments.
class Rows {
 public:
  Rows(py::handle value, py::ssize_t count) : array_(as_array<std::int64_t>(value)) {
    for (py::ssize_t i = 0; i < size(); ++i) {
      if ((*this)[i] < 0 || (*this)[i] >= count) throw py::index_error("there is no such row");
    }
  }

  py::ssize_t size() const { return size_; }
  std::int64_t operator[](py::ssize_t i) const { return array_.data()[i]; }

 private:
  Array<std::int64_t> array_;
  py::ssize_t size_ = array_.size();
};

}  // namespace rlctl
