#pragma once

#include <cstddef>
#include <utility>

#include "bindings/arrays.h"

namespace rlctl {

// An array of any type, as rows of `axes` leading axes whose cells are copied as bytes.
class Table {
 public:
  Table(py::array array, py::ssize_t axes) : array_(std::move(array)), cell_(array_.itemsize()) {
    if (array_.ndim() < axes || !(array_.flags() & py::array::c_style) ||
        array_.dtype().kind() == 'O') {
      throw py::value_error("a table must be a contiguous array of numbers");
    }
    for (py::ssize_t axis = axes; axis < array_.ndim(); ++axis) cell_ *= array_.shape(axis);
    data_ = static_cast<std::byte*>(array_.mutable_data());
  }

  const py::array& array() const { return array_; }
  py::ssize_t cell_bytes() const { return cell_; }
  std::byte* cell(py::ssize_t index) const { return data_ + index * cell_; }

  // `count` cells' worth of values, in the table's type.
  py::array cells_of(py::handle value, py::ssize_t count) const {
    auto cells = py::isinstance<py::array>(value) ? py::reinterpret_borrow<py::array>(value)
                                                  : py::array::ensure(value);
    if (!cells || !cells.dtype().is(array_.dtype()) || !(cells.flags() & py::array::c_style)) {
      cells = py::module_::import("numpy").attr("ascontiguousarray")(value, array_.dtype());
    }
    if (cells.nbytes() != count * cell_) throw py::value_error("the values do not fit the rows");
    return cells;
  }

 private:
  py::array array_;
  py::ssize_t cell_;
  std::byte* data_;
};

}  // namespace rlctl
