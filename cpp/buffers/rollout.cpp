#include "buffers/rollout.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "buffers/random.h"

namespace rlctl::buffers {

void find_successors(std::span<const std::int64_t> streams, std::span<const bool> ended,
                     std::span<std::int64_t> successors) {
  const std::size_t size = streams.size();
  if (ended.size() != size || successors.size() != size) {
    throw std::invalid_argument("the columns of a rollout differ in length");
  }
  if (!size) return;
  const auto [lowest, highest] = std::ranges::minmax(streams);
  if (lowest < 0 || highest >= std::int64_t{1} << 28) {
    throw std::invalid_argument("there is no such stream");
  }
  std::vector<std::int64_t> later(static_cast<std::size_t>(highest) + 1, -1);
  for (std::size_t i = size; i-- > 0;) {
    const auto next = std::exchange(later[static_cast<std::size_t>(streams[i])], i);
    successors[i] = ended[i] ? -1 : next;
  }
}

void estimate_advantages(std::span<const double> rewards, std::span<const double> values,
                         std::span<const double> next_values,
                         std::span<const std::int64_t> successors, double gamma, double lambda,
                         std::span<double> advantages) {
  const std::size_t size = rewards.size();
  for (const auto other :
       {values.size(), next_values.size(), successors.size(), advantages.size()}) {
    if (other != size) throw std::invalid_argument("the columns of a rollout differ in length");
  }
  for (std::size_t i = size; i-- > 0;) {
    advantages[i] = rewards[i] + gamma * next_values[i] - values[i];
    if (successors[i] < 0) continue;
    const auto next = static_cast<std::size_t>(successors[i]);
    if (next <= i || next >= size) throw std::invalid_argument("a successor must come later");
    advantages[i] += gamma * lambda * advantages[next];
  }
}

void shuffle_places(std::uint64_t seed, std::span<std::int64_t> places) {
  Random random(seed);
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i] = static_cast<std::int64_t>(i);
    std::swap(places[i], places[random.below(i + 1)]);
  }
}

}  // namespace rlctl::buffers
