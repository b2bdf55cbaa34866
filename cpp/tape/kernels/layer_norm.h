// Layer normalisation (Ba, Kiros and Hinton, 2016) and its gradients.
#pragma once

#include "tape/kernels/reduce.h"

namespace rlctl::tape {
namespace {

// Each stage waits long for one row's result, so it takes several rows before the next stage
// starts.
void layer_norm(const LayerNormPlan& plan) {
  constexpr Index kRowsTogether = 16;
  const Index width = plan.width;
  const float share = 1.f / static_cast<float>(width), epsilon = plan.epsilon;
  const float *const in = plan.in, *const weight = plan.weight, *const bias = plan.bias;
  float *const out = plan.out, *const means = plan.mean, *const inverse_stds = plan.inverse_std;
  const bool relu = plan.relu;
  for (Index first = 0; first < plan.rows; first += kRowsTogether) {
    const Index end = smaller(first + kRowsTogether, plan.rows);
    for (Index row = first; row < end; ++row) {
      means[row] = sum_of_row<false>(in + row * width, width) * share;
    }
    for (Index row = first; row < end; ++row) {
      const float mean = means[row];
      for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
        store(out + row * width + at, load(in + row * width + at, count) - mean, count);
      });
      inverse_stds[row] = sum_of_row<true>(out + row * width, width) * share + epsilon;
    }
    for_each_vector(end - first, [=](Index at, Index count) __attribute__((always_inline)) {
      float* const values = inverse_stds + first + at;
      store(values, 1.f / square_root(load(values, count)), count);
    });
    for (Index row = first; row < end; ++row) {
      const float inverse_std = inverse_stds[row];
      for_each_vector(width, [=](Index at, Index count) __attribute__((always_inline)) {
        float* const values = out + row * width + at;
        const Vector value =
            load(values, count) * inverse_std * load(weight + at, count) + load(bias + at, count);
        store(values, relu ? (value < 0.f ? Vector{} : value) : value, count);
      });
    }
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
