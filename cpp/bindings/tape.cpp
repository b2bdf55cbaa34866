#include <pybind11/pybind11.h>

namespace rlctl {
void bind_tape(pybind11::module_&) {}
}  // namespace rlctl
