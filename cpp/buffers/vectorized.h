#pragma once

#include <cstddef>

// Compiles a function for AVX2 too, and picks at load time. Both versions do the same IEEE
// operations in the same order, so their results are equal.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define RLCTL_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define RLCTL_VECTORIZED
#endif
