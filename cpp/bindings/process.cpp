#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "buffers/control_group.h"
#include "process/family.h"
#include "process/watchdog.h"

namespace py = pybind11;

namespace rlctl {
namespace {

std::atomic<int> exit_guards = 0;
std::atomic<pid_t> guarded_process = 0;

// Python ends the interpreter before it calls exit() itself.
void report_exit() {
  if (exit_guards <= 0 || guarded_process != getpid() || !Py_IsInitialized()) return;
  std::fflush(nullptr);
  process::show_stack("Error: Native code called exit() before the work was done, from here:\n");
  _exit(1);
}

// While any guard stands, a call of C's exit() is reported, and the status is 1.
void add_exit_guards(int count) {
  [[maybe_unused]] static const int registered = std::atexit(report_exit);
  guarded_process = getpid();
  exit_guards += count;
}

}  // namespace

void bind_process(py::module_& module) {
  const auto root = py::arg("root") = "/";
  module.def("memory_limit", [](const std::string& at) { return buffers::memory_limit(at); }, root);
  module.def(
      "processor_limit", [](const std::string& at) { return buffers::processor_limit(at); }, root);
  module.def("add_excuses", process::add_excuses);
  module.def("add_exit_guards", add_exit_guards);
  module.def("handler_of", process::handler_of);
  module.def("ignore_here", process::ignore_here);
  module.def("follow_parent", process::follow_parent);
  module.def("kill_descendants", process::kill_descendants);
  module.attr("SHOW_STACK") = process::kShowStack;
  py::class_<process::Watchdog>(module, "Watchdog")
      .def(py::init<const std::vector<int>&, double>())
      .def("start", &process::Watchdog::start)
      .def("stop", &process::Watchdog::stop)
      .def("take_overdue", &process::Watchdog::take_overdue);
}

}  // namespace rlctl
