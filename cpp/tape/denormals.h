#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace rlctl::tape {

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

}  // namespace rlctl::tape
