// Sums, extremes and their positions along one axis. As in torch, NaN is the extreme.
#pragma once

#include "tape/kernels/vector.h"

namespace rlctl::tape {
namespace {

template <bool Squares>
RLCTL_INLINE Vector term(Vector x) {
  return Squares ? x * x : x;
}

template <bool Squares>
RLCTL_INLINE float sum_of_row(const float* in, Index length) {
  Vector sums[4] = {};  // four, to hide the latency of an addition
  Index at = 0;
  for (; at + 4 * kLanes <= length; at += 4 * kLanes) {
    RLCTL_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] += term<Squares>(load(in + at + v * kLanes));
  }
  for (; at < length; at += kLanes) sums[0] += term<Squares>(load(in + at, length - at));
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <bool Squares, int Vectors>
RLCTL_INLINE void sum_of_columns(float* out, const float* in, Index length, Index stride,
                                 Index lanes) {
  Vector sums[Vectors] = {};
  for (Index row = 0; row < length; ++row, in += stride) {
    RLCTL_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] += term<Squares>(load(in + v * kLanes, lanes));
  }
  RLCTL_UNROLL
  for (int v = 0; v < Vectors; ++v) store(out + v * kLanes, sums[v], lanes);
}

template <bool Squares>
void sum(const ReducePlan& plan) {
  const Index length = plan.length, inner = plan.inner;
  auto* out = static_cast<float*>(plan.out);
  const float* in = plan.in;
  for (Index o = 0; o < plan.outer; ++o, in += length * inner, out += inner) {
    if (inner == 1) {
      *out = sum_of_row<Squares>(in, length);
      continue;
    }
    Index at = 0;
    for (; at + 8 * kLanes <= inner; at += 8 * kLanes) {
      sum_of_columns<Squares, 8>(out + at, in + at, length, inner, kLanes);
    }
    for (; at < inner; at += kLanes)
      sum_of_columns<Squares, 1>(out + at, in + at, length, inner, inner - at);
  }
}

// The axis is short in practice (a choice of actions), so each lane takes a result of its own.
template <bool Largest, bool Position>
void extreme(const ReducePlan& plan) {
  const Index length = plan.length, inner = plan.inner;
  for_each_vector(plan.outer * inner, [&](Index first, Index count) {
    const float* starts[kLanes];
    for (Index lane = 0; lane < kLanes; ++lane) {
      const Index result = first + smaller(lane, count - 1);
      starts[lane] = plan.in + (inner == 1 ? result * length
                                           : result / inner * length * inner + result % inner);
    }
    Vector best = splat(Largest ? -kInfinity : kInfinity);
    Bits position{};
    for (int i = 0; i < length; ++i) {
      Vector x{};
      RLCTL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) x[lane] = starts[lane][i * inner];
      const Bits better = (Largest ? x > best : x < best) | ((x != x) & (best == best));
      best = better ? x : best;
      position = better ? Bits{} + i : position;
    }
    if constexpr (Position) {
      for (Index lane = 0; lane < count; ++lane)
        static_cast<Index*>(plan.out)[first + lane] = position[lane];
    } else {
      store(static_cast<float*>(plan.out) + first, best, count);
    }
  });
}

void reduce(const ReducePlan& plan) {
  switch (plan.reduction) {
    case Reduction::sum:
      return sum<false>(plan);
    case Reduction::sum_of_squares:
      return sum<true>(plan);
    case Reduction::max:
      return extreme<true, false>(plan);
    case Reduction::min:
      return extreme<false, false>(plan);
    case Reduction::argmax:
      return extreme<true, true>(plan);
    case Reduction::argmin:
      return extreme<false, true>(plan);
  }
}

}  // namespace
}  // namespace rlctl::tape
