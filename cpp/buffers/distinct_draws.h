#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "buffers/random.h"

namespace rlctl::buffers {

// Draws without replacement, in time proportional to the number drawn.
class DistinctDraws {
 public:
  // `out` must be no longer than `population`.
  void draw(Random& random, std::size_t population, std::span<std::uint32_t> out) {
    if (out.size() * 2 > population) return shuffle(random, population, out);
    taken_.resize(population / 64 + 1);
    for (std::size_t filled = 0; filled < out.size();) {
      const std::size_t value = random.below(population);
      const std::uint64_t bit = std::uint64_t{1} << value % 64;
      out[filled] = static_cast<std::uint32_t>(value);
      filled += (taken_[value / 64] & bit) == 0;
      taken_[value / 64] |= bit;
    }
    for (const std::uint32_t value : out) taken_[value / 64] = 0;
  }

 private:
  static void shuffle(Random& random, std::size_t population, std::span<std::uint32_t> out) {
    std::vector<std::uint32_t> left(population);
    std::iota(left.begin(), left.end(), 0);
    for (std::uint32_t& value : out) {
      std::uint32_t& chosen = left[random.below(population--)];
      value = chosen;
      chosen = left[population];
    }
  }

  std::vector<std::uint64_t> taken_;  // One bit each, all clear between calls.
};

}  // namespace rlctl::buffers
