#include "tape/tape.h"

#include "tape/denormals.h"
#include "tape/instruction_sets.h"

namespace rlctl::tape {

Tape::Tape(const std::string& instruction_set, int threads)
    : kernels_(kernels_for(instruction_set)), threads_(threads) {}

void Tape::add(const std::string& kernel, std::span<const Operand> operands,
               std::span<const double> options) {
  steps_.push_back({make_step(kernels_, kernel, operands, options, threads_), true});
}

void Tape::add_call(Step call) { steps_.push_back({std::move(call), false}); }

void Tape::run() const {
  for (auto entry = steps_.begin(); entry != steps_.end();) {
    for (; entry != steps_.end() && !entry->is_kernel; ++entry) entry->step();
    [[maybe_unused]] const FlushDenormals flush;
    for (; entry != steps_.end() && entry->is_kernel; ++entry) entry->step();
  }
}

}  // namespace rlctl::tape
