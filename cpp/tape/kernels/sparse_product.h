// Matrix products that skip the zeros in their left side. After a ReLU, about half of a layer's
// values are 0, and so are as many of its gradients.
#pragma once

#include "tape/kernels/convert.h"

namespace rlctl::tape {
namespace {

using Marks = std::uint64_t;  // a bit for each value that is not 0

// One row's sums fill 8 registers, and a strip of the right side stays in the first cache.
constexpr Index kStripDepth = 64, kBandRows = 256;
constexpr int kStripVectors = smaller(8, 64 / kLanes);
constexpr Index kStripWidth = kStripVectors * kLanes;

// With AVX2 the dense product wins from 0.75, by measurement. NEON and AVX-512 can do twice the
// work while one row waits for its sums, so their limit is an estimate, on the safe side of 0.5.
#if defined(__x86_64__) && RLCTL_VECTOR_BYTES <= 32
constexpr double kMostNonzero = 0.7;
#else
constexpr double kMostNonzero = 0.35;
#endif

RLCTL_INLINE Marks marks_of(const float* values, Index length) {
  Marks marks = 0;
  const auto mark = [&](Index at, Index count) __attribute__((always_inline)) {
    marks |= Marks{nonzero_lanes(load(values + at, count))} << at;
  };
  if (length == kStripDepth) {
    RLCTL_UNROLL
    for (int at = 0; at < kStripDepth; at += kLanes) mark(at, kLanes);
  } else {
    for_each_vector(length, mark);
  }
  return marks;
}

// Judged by a few runs of values, spread over the matrix.
inline bool is_sparse(const MatmulPlan& plan) {
  const Matrix& a = plan.a;
  if (plan.n < kStripWidth || plan.k < 32 || plan.m < 16) return false;
  if (a.column_stride != 1 && a.row_stride != 1) return false;
  const bool by_rows = a.column_stride == 1;
  const Index lines = by_rows ? plan.m : plan.k, stride = by_rows ? a.row_stride : a.column_stride;
  const Index length = by_rows ? plan.k : plan.m, run = smaller(length, kStripDepth);
  constexpr int kRuns = 8;
  int nonzero = 0;
  for (int i = 0; i < kRuns; ++i) {
    const float* start = a.data + lines * i / kRuns * stride + (length - run) * i / (kRuns - 1);
    nonzero += __builtin_popcountll(marks_of(start, run));
  }
  return nonzero < kMostNonzero * kRuns * run;
}

// Part of a matrix with contiguous rows: in `room` if they are not, or if `move` asks for it.
inline Matrix rows_of(const Matrix& whole, Index row, Index column, Index rows, Index columns,
                      float* room, Index room_stride, bool move) {
  constexpr Index size = sizeof(float);
  const float* data = whole.data + row * whole.row_stride + column * whole.column_stride;
  if (whole.column_stride == 1 && !move) return {data, whole.row_stride, 1};
  convert<float, float>({reinterpret_cast<char*>(room), room_stride * size, size},
                        {reinterpret_cast<char*>(const_cast<float*>(data)), whole.row_stride * size,
                         whole.column_stride * size},
                        rows, columns);
  return {room, room_stride, 1};
}

inline bool is_finite(const float* strip, Index depth) {
  Vector sums[kStripVectors] = {};
  for (Index k = 0; k < depth; ++k, strip += kStripWidth) {
    RLCTL_UNROLL
    for (int v = 0; v < kStripVectors; ++v) sums[v] += load(strip + v * kLanes) * 0.f;
  }
  RLCTL_UNROLL
  for (int v = 1; v < kStripVectors; ++v) sums[0] += sums[v];
  return !nonzero_lanes(sums[0]);
}

struct Strip {
  const float* data;
  Index column, first, depth;
};

inline void multiply_strip(const MatmulPlan& plan, const Matrix& left, const Marks* marks,
                           Index first_row, Index rows, const Strip& strip) {
  // 0 times infinity is NaN, and skipping it would hide that training has diverged.
  const Marks always = is_finite(strip.data, strip.depth) ? 0 : ~Marks{} >> (64 - strip.depth);
  const bool done = strip.first + strip.depth == plan.k, relu = done && plan.relu;
  const Index out_stride = plan.out_stride, a_stride = left.row_stride;
  const Index origin = first_row * out_stride + strip.column;
  alignas(64) static constexpr float kZeros[kStripWidth] = {};
  float* out = plan.out + origin;
  const float* start = strip.first ? out : plan.bias ? plan.bias + strip.column : kZeros;
  const Index start_stride = strip.first ? out_stride : 0;
  const float* const gate = done && plan.gate ? plan.gate + origin : nullptr;
  const float *a = left.data, *const b = strip.data;
  for (Index row = 0; row < rows; ++row, a += a_stride, out += out_stride, start += start_stride) {
    Vector sums[kStripVectors];
    RLCTL_UNROLL
    for (int v = 0; v < kStripVectors; ++v) sums[v] = load(start + v * kLanes);
    for (Marks left_over = marks[row] | always; left_over; left_over &= left_over - 1) {
      const std::uint64_t k = static_cast<unsigned>(__builtin_ctzll(left_over));
      const Vector factor = splat(a[k]);
      RLCTL_UNROLL
      for (int v = 0; v < kStripVectors; ++v) {
        sums[v] += factor * load(b + k * kStripWidth + v * kLanes);
      }
    }
    RLCTL_UNROLL
    for (int v = 0; v < kStripVectors; ++v) {
      Vector value = sums[v];
      if (relu) value = value < 0.f ? Vector{} : value;
      if (gate) value = load(gate + row * out_stride + v * kLanes) <= 0.f ? Vector{} : value;
      store(out + v * kLanes, value);
    }
  }
}

// Computes the columns that fill whole strips, and returns their number.
inline Index multiply_sparsely(const MatmulPlan& plan) {
  alignas(64) float left_room[kBandRows * kStripDepth], right_room[kStripDepth * kStripWidth];
  Marks marks[kBandRows];
  const Index columns = plan.n - plan.n % kStripWidth;
  for (Index row = 0; row < plan.m; row += kBandRows) {
    const Index rows = smaller(kBandRows, plan.m - row);
    for (Index first = 0; first < plan.k; first += kStripDepth) {
      const Index depth = smaller(kStripDepth, plan.k - first);
      const Matrix left = rows_of(plan.a, row, first, rows, depth, left_room, kStripDepth, false);
      for (Index i = 0; i < rows; ++i) marks[i] = marks_of(left.data + i * left.row_stride, depth);
      for (Index column = 0; column < columns; column += kStripWidth) {
        const Matrix right = rows_of(plan.b, first, column, depth, kStripWidth, right_room,
                                     kStripWidth, plan.b.row_stride != kStripWidth);
        multiply_strip(plan, left, marks, row, rows, {right.data, column, first, depth});
      }
    }
  }
  return columns;
}

}  // namespace
}  // namespace rlctl::tape
