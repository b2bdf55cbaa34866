// One step of Adam (Kingma and Ba, 2015) for one tensor, in a single pass over memory.
#pragma once

#include "tape/kernels/vector.h"

namespace rlctl::tape {
namespace {

void adam(const AdamPlan& plan) {
  const auto rate = static_cast<float>(*plan.rate / (1 - __builtin_pow(plan.beta1, *plan.step)));
  const auto unbias =
      static_cast<float>(1 / __builtin_sqrt(1 - __builtin_pow(plan.beta2, *plan.step)));
  const auto mean_weight = static_cast<float>(1 - plan.beta1),
             square_weight = static_cast<float>(1 - plan.beta2);
  const auto beta2 = static_cast<float>(plan.beta2), epsilon = static_cast<float>(plan.epsilon);
  const float shrink = 1 / *plan.gradient_scale;
  float *const parameters = plan.parameter, *const gradients = plan.gradient;
  float *const means = plan.mean, *const squares = plan.square;
  for_each_vector(plan.count, [=](Index at, Index count) __attribute__((always_inline)) {
    const Vector gradient = load(gradients + at, count) * shrink;
    if (shrink != 1) store(gradients + at, gradient, count);  // torch leaves it scaled too
    Vector mean = load(means + at, count);
    mean += mean_weight * (gradient - mean);
    const Vector square = beta2 * load(squares + at, count) + square_weight * gradient * gradient;
    store(means + at, mean, count);
    store(squares + at, square, count);
    const Vector change = rate * mean / (square_root(square) * unbias + epsilon);
    store(parameters + at, load(parameters + at, count) - change, count);
  });
}

}  // namespace
}  // namespace rlctl::tape
