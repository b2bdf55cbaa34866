// Ends a process that does not stop when asked. Python runs a signal's handler only between two
// instructions, so it cannot do that for a hang inside native code.
#pragma once

#include <signal.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace rlctl::process {

// Python's faulthandler is registered for this signal, which little else has a use for.
constexpr int kShowStack = SIGVTALRM;
void show_stack(std::string_view heading);

// While any excuse stands, as during a save, a process is not taken for hung.
void add_excuses(int count);
bool is_excused();

// The address of a signal's handler, whoever installed it. That of the default is 0.
std::uintptr_t handler_of(int number);

// As SIG_IGN, except that children do not inherit it.
void ignore_here(int number);

struct Watch;

// A process is overdue `patience` seconds after the first of these signals, or a second after a
// later one. Its stack is then shown and the signal sent again. If it still goes on, it is ended.
class Watchdog {
 public:
  // Notes the present handlers, for `stop` to put back.
  Watchdog(const std::vector<int>& numbers, double patience);

  // On the main thread, once Python's handlers are installed. They are still called.
  void start();
  void stop();

  // Whether the process has become overdue since the last call. It then gets time to unwind.
  bool take_overdue();

 private:
  std::map<int, struct sigaction> before_;
  std::shared_ptr<Watch> watch_;
  Watch* outer_ = nullptr;
};

}  // namespace rlctl::process
