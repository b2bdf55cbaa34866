#include <pybind11/pybind11.h>

namespace rlctl {
void bind_buffers(pybind11::module_&) {}
}  // namespace rlctl
