#include <pybind11/pybind11.h>

namespace rlctl {
void bind_buffers(pybind11::module_& module);
void bind_process(pybind11::module_& module);
void bind_checks(pybind11::module_& module);
void bind_choices(pybind11::module_& module);
void bind_figures(pybind11::module_& module);
void bind_rollout(pybind11::module_& module);
void bind_rows(pybind11::module_& module);
void bind_stamps(pybind11::module_& module);
void bind_tape(pybind11::module_& module);
void bind_values(pybind11::module_& module);
}  // namespace rlctl

PYBIND11_MODULE(_core, module) {
  module.doc() = "The native half of rlctl. Private: use rlctl.buffers and rlctl.engine.";
  rlctl::bind_buffers(module);
  rlctl::bind_process(module);
  rlctl::bind_checks(module);
  rlctl::bind_choices(module);
  rlctl::bind_figures(module);
  rlctl::bind_rollout(module);
  rlctl::bind_rows(module);
  rlctl::bind_stamps(module);
  rlctl::bind_tape(module);
  rlctl::bind_values(module);
}
