#pragma once

#include "tape/steps.h"

namespace rlctl::tape {

// A list of steps over memory that stays in place, replayed in one call.
class Tape {
 public:
  Tape(const std::string& instruction_set, int threads);

  // The operands' memory must outlive the tape.
  void add(const std::string& kernel, std::span<const Operand> operands,
           std::span<const double> options);

  // A step that no kernel covers. It runs with the caller's floating-point mode.
  void add_call(Step call);

  void run() const;
  std::size_t size() const { return steps_.size(); }

 private:
  struct Entry {
    Step step;
    bool is_kernel;
  };

  const Kernels& kernels_;
  int threads_;
  std::vector<Entry> steps_;
};

}  // namespace rlctl::tape
