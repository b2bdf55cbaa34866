#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "buffers/random.h"
#include "buffers/rollout.h"
#include "check.h"

// Each advantage must be the discounted sum of its episode's later errors, found the slow way.
void test_rollout() {
  using namespace rlctl::buffers;
  Random random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const std::size_t size = random.below(60), count = 1 + random.below(5);
    std::vector<std::int64_t> streams(size), successors(size), places(size);
    std::vector<double> rewards(size), values(size), next_values(size), advantages(size);
    const auto ended = std::make_unique<bool[]>(size);
    for (std::size_t i = 0; i < size; ++i) {
      streams[i] = static_cast<std::int64_t>(random.below(count));
      ended[i] = random.below(6) == 0;
      rewards[i] = random.unit(), values[i] = random.unit(), next_values[i] = random.unit();
    }
    find_successors(streams, {ended.get(), size}, successors);
    estimate_advantages(rewards, values, next_values, successors, 0.9, 0.8, advantages);
    for (std::size_t i = 0; i < size; ++i) {
      double sum = 0, weight = 1;
      for (std::size_t j = i; j < size; ++j) {
        if (streams[j] != streams[i]) continue;
        sum += weight * (rewards[j] + 0.9 * next_values[j] - values[j]);
        weight *= 0.9 * 0.8;
        if (ended[j]) break;
      }
      CHECK(std::abs(sum - advantages[i]) < 1e-12);
    }
    shuffle_places(random.bits(), places);
    std::ranges::sort(places);
    for (std::size_t i = 0; i < size; ++i) CHECK(places[i] == static_cast<std::int64_t>(i));
  }
}
