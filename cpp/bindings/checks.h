// Compares Python's state with what a recorded function saw.
#pragma once

#include <pybind11/pybind11.h>

namespace rlctl {

// Whether each `Check` in this tuple holds. engine/_guards/_checks.py says what they are.
bool all_hold(PyObject* checks);
bool holds(PyObject* check);

// For some kinds of check, a quicker way to see that the very object expected is there. If it is
// not, the check may still hold. All that it points to is borrowed from the check.
class Glance {
 public:
  explicit Glance(PyObject* row);
  bool finds_expected() const;

  PyObject* check;

 private:
  enum class Way { none, call, list, constant, cell, type };

  PyObject *holder_, *expected_;
  Way way_ = Way::none;
};

}  // namespace rlctl
