#include <pybind11/pybind11.h>

namespace rlctl {
void bind_buffers(pybind11::module_& module);
void bind_finite(pybind11::module_& module);
void bind_tape(pybind11::module_& module);
}  // namespace rlctl

PYBIND11_MODULE(_core, module) {
  module.doc() = "The native half of rlctl. Private: use rlctl.buffers and rlctl.engine.";
  rlctl::bind_buffers(module);
  rlctl::bind_finite(module);
  rlctl::bind_tape(module);
}
