// Compares Python's state with what a recorded function saw.
#pragma once

#include <pybind11/pybind11.h>

namespace rlctl {

// Whether each `Check` in this tuple holds. engine/_guards/_checks.py says what they are.
bool all_hold(PyObject* checks);

}  // namespace rlctl
