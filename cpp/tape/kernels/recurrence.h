// A gated linear recurrence over rows, and its gradients. src/rlctl/engine/_recurrence.py has
// the same in torch.
#pragma once

#include "tape/kernels/math.h"

namespace rlctl::tape {
namespace {

void recurrence(const RecurrencePlan& plan) {
  const Index width = plan.width;
  for (Index row = 0; row < plan.rows; ++row) {
    const Index first = row * width;
    float *const out = plan.out + first, *const shares = plan.shares + first;
    const float *const gates = plan.gates + first, *const news = plan.news + first;
    const float* const before =
        row == 0 || plan.starts[row] ? plan.stored + row * plan.stored_stride : out - width;
    for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
      const Vector share = sigmoid(load(gates + at, count)), old = load(before + at, count);
      store(shares + at, share, count);
      store(out + at, old + share * (load(news + at, count) - old), count);
    });
  }
}

// `news_gradient` of a row is its total gradient times its share. What is left of the total goes on
// to the row before, and waits there.
void recurrence_backward(const RecurrenceBackwardPlan& plan) {
  const Index width = plan.width;
  for (Index row = plan.rows; row-- > 0;) {
    const Index first = row * width;
    float *const to_gates = plan.gates_gradient + first, *const to_news =
                                                             plan.news_gradient + first;
    const float *const gradient = plan.gradient + first, *const out = plan.out + first;
    const float *const shares = plan.shares + first, *const news = plan.news + first;
    const bool receives = row + 1 < plan.rows && !plan.starts[row + 1];
    const bool passes_on = row > 0 && !plan.starts[row];
    for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
      const Vector later = receives ? load(to_news + at, count) : Vector{};
      const Vector total = load(gradient + at, count) + later;
      const Vector taken = total * load(shares + at, count);
      store(to_news + at, taken, count);
      // news - out is (1 - share) (news - old).
      store(to_gates + at, taken * (load(news + at, count) - load(out + at, count)), count);
      if (passes_on) store(to_news - width + at, total - taken, count);
    });
  }
}

}  // namespace
}  // namespace rlctl::tape
