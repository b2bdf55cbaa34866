#include <cmath>
#include <vector>

#include "buffers/random.h"
#include "check.h"

#define RLCTL_VECTOR_BYTES 16
#pragma GCC diagnostic ignored "-Wunused-function"
#include "tape/kernels/recurrence.h"

// With arrays of exactly their size. The gradient must foretell what a small change does.
void test_recurrence() {
  using namespace rlctl::tape;
  rlctl::buffers::Random random(5);
  const auto drawn = [&](Index count, double size) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>((2 * random.unit() - 1) * size);
    return values;
  };
  for (int trial = 0; trial < 100; ++trial) {
    const Index rows = 1 + random.below(40), width = 1 + random.below(13), n = rows * width;
    std::vector<std::uint8_t> starts(rows);
    for (auto& start : starts) start = random.below(4) == 0;
    auto inputs = drawn(3 * n, 1), weights = drawn(3 * width * width, 0.4), transposed = weights;
    for (Index i = 0; i < std::ssize(weights); ++i) {
      transposed[i % (3 * width) * width + i / (3 * width)] = weights[i];
    }
    const auto stored = drawn(n, 1), gradient = drawn(n, 1), change = drawn(3 * n, 1e-3);
    std::vector<float> out(n), before(n), gates(4 * n), of_inputs(3 * n), of_products(3 * n);
    std::vector<float> scratch(kSequencesAbreast * 4 * width);
    const auto loss = [&] {
      recurrence({rows, width, out.data(), before.data(), gates.data(), scratch.data(),
                  inputs.data(), weights.data(), starts.data(), stored.data(), width});
      double sum = 0;
      for (Index i = 0; i < n; ++i) sum += double{out[i]} * gradient[i];
      return sum;
    };
    double foretold = loss();
    recurrence_backward({rows, width, of_inputs.data(), of_products.data(), scratch.data(),
                         gradient.data(), before.data(), gates.data(), transposed.data(),
                         starts.data()});
    for (Index i = 0; i < 3 * n; ++i) {
      foretold += double{of_inputs[i]} * change[i];
      inputs[i] += change[i];
    }
    CHECK(std::abs(loss() - foretold) < 2e-5);
  }
}
