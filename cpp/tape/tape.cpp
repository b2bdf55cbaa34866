#include "tape/tape.hpp"

#include "tape/instruction_sets.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace rlctl::tape {
namespace {

// Adam's moments for a dead unit decay into denormal numbers, which are many times slower on x86.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushInputs); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushInputs = 0x0040;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

Tape::Tape(const std::string& instruction_set) : kernels_(kernels_for(instruction_set)) {}

void Tape::add(const std::string& kernel, std::span<const Operand> operands,
               std::span<const double> options) {
  steps_.push_back({make_step(kernels_, kernel, operands, options), true});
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
