// A gated recurrent unit (Cho et al., 2014) over sequences that lie end to end, and its gradients.
// src/rlctl/engine/_recurrence.py has the same in torch, with the formulas.
#pragma once

#include "tape/kernels/dense_product.h"
#include "tape/kernels/math.h"

namespace rlctl::tape {
namespace {

// Walks several sequences side by side, so that one pass over the weights serves a row of each.
class Abreast {
 public:
  Abreast(const std::uint8_t* starts, Index rows, bool backwards)
      : starts_(starts), rows_(rows), backwards_(backwards) {}

  // Moves each on by a row, and takes up new ones for those that end. Returns how many there are.
  int advance() {
    int kept = 0;
    for (int i = 0; i < count_; ++i) {
      if (--left_[i] == 0) continue;
      left_[kept] = left_[i];
      row[kept++] = row[i] + (backwards_ ? -1 : 1);
    }
    for (count_ = kept; count_ < kSequencesAbreast && taken_ < rows_; ++count_) {
      const Index first = taken_;
      for (++taken_; taken_ < rows_ && !starts_[taken_];) ++taken_;
      left_[count_] = taken_ - first;
      row[count_] = backwards_ ? taken_ - 1 : first;
    }
    return count_;
  }

  Index row[kSequencesAbreast];

 private:
  const std::uint8_t* starts_;
  Index rows_, taken_ = 0, left_[kSequencesAbreast];
  bool backwards_;
  int count_ = 0;
};

void recurrence(const RecurrencePlan& plan) {
  const Index width = plan.width;
  float *const olds = plan.scratch, *const products = olds + kSequencesAbreast * width;
  Abreast walk(plan.starts, plan.rows, false);
  for (int count; (count = walk.advance()) > 0;) {
    for (int i = 0; i < count; ++i) {
      const Index row = walk.row[i];
      const float* const old = row == 0 || plan.starts[row] ? plan.stored + row * plan.stored_stride
                                                            : plan.out + (row - 1) * width;
      for_each_vector(width, [=](Index at, Index lanes) __attribute__((always_inline)) {
        store(olds + i * width + at, load(old + at, lanes), lanes);
      });
    }
    multiply_by_panels({count,
                        3 * width,
                        width,
                        products,
                        3 * width,
                        {olds, width, 1},
                        {plan.weights, 3 * width, 1},
                        nullptr,
                        nullptr,
                        false});
    for (int i = 0; i < count; ++i) {
      const Index first = walk.row[i] * width;
      const float *const input = plan.inputs + 3 * first, *const own = products + 3 * i * width;
      float *const out = plan.out + first, *const before = plan.before + first;
      float* const gates = plan.gates + 4 * first;
      // Apart from the loop below, since a long chain of dependent operations would stall.
      for_each_vector(2 * width, [=](Index at, Index lanes) __attribute__((always_inline)) {
        store(gates + at, sigmoid(load(input + at, lanes) + load(own + at, lanes)), lanes);
      });
      for_each_vector(width, [=](Index at, Index lanes) __attribute__((always_inline)) {
        const Vector old = load(olds + i * width + at, lanes),
                     recalled = load(own + 2 * width + at, lanes);
        const Vector sum = load(input + 2 * width + at, lanes) + load(gates + at, lanes) * recalled;
        const Vector news = 2.f * sigmoid(2.f * sum) - 1.f;  // tanh, within 2e-7
        store(gates + 2 * width + at, news, lanes);
        store(gates + 3 * width + at, recalled, lanes);
        store(before + at, old, lanes);
        store(out + at, old + load(gates + width + at, lanes) * (news - old), lanes);
      });
    }
  }
}

// What a row passes on to the one before it waits in that row's `inputs_gradient`.
void recurrence_backward(const RecurrenceBackwardPlan& plan) {
  const Index width = plan.width;
  float *const passed = plan.scratch, *const owns = passed + kSequencesAbreast * width;
  Abreast walk(plan.starts, plan.rows, true);
  for (int count; (count = walk.advance()) > 0;) {
    for (int i = 0; i < count; ++i) {
      const Index row = walk.row[i], first = row * width;
      const float *const gradient = plan.gradient + first, *const before = plan.before + first;
      const float* const gates = plan.gates + 4 * first;
      float *const input = plan.inputs_gradient + 3 * first, *const own = owns + 3 * i * width;
      const bool receives = row + 1 < plan.rows && !plan.starts[row + 1];
      const bool passes_on = row > 0 && !plan.starts[row];
      for_each_vector(width, [=](Index at, Index lanes) __attribute__((always_inline)) {
        const Vector total =
            load(gradient + at, lanes) + (receives ? load(input + at, lanes) : Vector{});
        const Vector reset = load(gates + at, lanes), share = load(gates + width + at, lanes);
        const Vector news = load(gates + 2 * width + at, lanes), taken = total * share;
        const Vector of_sum = taken * (1.f - news * news), of_recalled = of_sum * reset;
        const Vector of_reset = of_recalled * load(gates + 3 * width + at, lanes) * (1.f - reset);
        const Vector of_share = taken * (news - load(before + at, lanes)) * (1.f - share);
        store(input + at, of_reset, lanes);
        store(input + width + at, of_share, lanes);
        store(input + 2 * width + at, of_sum, lanes);
        store(own + at, of_reset, lanes);
        store(own + width + at, of_share, lanes);
        store(own + 2 * width + at, of_recalled, lanes);
        if (passes_on) store(input - 3 * width + at, total - taken, lanes);
      });
      __builtin_memcpy(plan.products_gradient + 3 * first, own, 3 * width * sizeof(float));
    }
    multiply_by_panels({count,
                        width,
                        3 * width,
                        passed,
                        width,
                        {owns, 3 * width, 1},
                        {plan.transposed_weights, width, 1},
                        nullptr,
                        nullptr,
                        false});
    for (int i = 0; i < count; ++i) {
      if (walk.row[i] == 0 || plan.starts[walk.row[i]]) continue;
      float* const waiting = plan.inputs_gradient + 3 * (walk.row[i] - 1) * width;
      for_each_vector(width, [=](Index at, Index lanes) __attribute__((always_inline)) {
        store(waiting + at, load(waiting + at, lanes) + load(passed + i * width + at, lanes),
              lanes);
      });
    }
  }
}

}  // namespace
}  // namespace rlctl::tape
