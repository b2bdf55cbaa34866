// Layer normalisation (Ba, Kiros and Hinton, 2016) and its gradients, a row at a time.
#pragma once

#include "tape/kernels/reduce.hpp"

namespace rlctl::tape {
namespace {

void layer_norm(const LayerNormPlan& plan) {
  const Index width = plan.width;
  const float share = 1.f / static_cast<float>(width);
  const float *const weight = plan.weight, *const bias = plan.bias;
  for (Index row = 0; row < plan.rows; ++row) {
    const float* in = plan.in + row * width;
    float* out = plan.out + row * width;
    const float mean = sum_of_row<false>(in, width) * share;
    for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
      store(out + at, load(in + at, count) - mean, count);
    });
    const float inverse_std =
        1.f / __builtin_sqrtf(sum_of_row<true>(out, width) * share + plan.epsilon);
    for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
      store(out + at,
            load(out + at, count) * inverse_std * load(weight + at, count) + load(bias + at, count),
            count);
    });
    plan.mean[row] = mean;
    plan.inverse_std[row] = inverse_std;
  }
}

void layer_norm_backward(const LayerNormBackwardPlan& plan) {
  const Index width = plan.width;
  const float share = 1.f / static_cast<float>(width);
  const float* const weight = plan.weight;
  float *const weight_gradient = plan.weight_gradient, *const bias_gradient = plan.bias_gradient;
  __builtin_memset(weight_gradient, 0, width * sizeof(float));
  __builtin_memset(bias_gradient, 0, width * sizeof(float));
  for (Index row = 0; row < plan.rows; ++row) {
    const float *in = plan.in + row * width, *gradients = plan.gradient + row * width;
    float* out = plan.in_gradient + row * width;
    const float mean = plan.mean[row], inverse_std = plan.inverse_std[row];
    Vector total{}, aligned{};
    for_each_vector(width, [&](Index at, Index count) __attribute__((always_inline)) {
      const Vector normal = (load(in + at, count) - mean) * inverse_std;
      const Vector gradient = load(gradients + at, count),
                   scaled = gradient * load(weight + at, count);
      store(weight_gradient + at, load(weight_gradient + at, count) + gradient * normal, count);
      store(bias_gradient + at, load(bias_gradient + at, count) + gradient, count);
      total += scaled;
      aligned += scaled * normal;
    });
    const float shift = sum_of_lanes(total) * share, slope = sum_of_lanes(aligned) * share;
    for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
      const Vector normal = (load(in + at, count) - mean) * inverse_std;
      const Vector scaled = load(gradients + at, count) * load(weight + at, count);
      store(out + at, (scaled - shift - slope * normal) * inverse_std, count);
    });
  }
}

}  // namespace
}  // namespace rlctl::tape
