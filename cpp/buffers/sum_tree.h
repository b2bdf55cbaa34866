#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "buffers/archive.h"
#include "buffers/random.h"
#include "buffers/region.h"

namespace rlctl::buffers {

// Non-negative values, and a tree of their sums. A node's eight children fill one cache line.
// Every sum depends only on the values, never on the order of updates or on spare room.
class SumTree {
 public:
  static constexpr std::size_t kMaxSize = std::size_t{1} << 31;
  static constexpr double kMaxValue = 1e290;  // kMaxSize of them have a finite sum.

  static std::size_t bytes_for(std::size_t size);

  explicit SumTree(std::size_t size);

  std::size_t size() const { return size_; }
  double total() const { return levels_.back().sums[0]; }
  double get(std::size_t index) const { return levels_[0].sums[index]; }
  void prefetch(std::size_t index) const { __builtin_prefetch(levels_[0].sums + index); }

  void grow_to_fit(std::size_t size) {
    if (size > size_) grow(size);
  }

  void set(std::size_t index, double value);
  // Of equal indices, the last wins.
  void set(std::span<const std::uint32_t> indices, std::span<const double> values);

  // For each target, the first index at which the running sum exceeds it. The value there is
  // never zero, whatever the rounding. The total must be positive; `targets` is used up.
  void find(std::span<double> targets, std::span<std::uint32_t> indices) const;
  // One draw from each of `indices.size()` equal parts of the total, or each from the whole.
  void draw(Random& random, bool stratified, std::span<std::uint32_t> indices) const;

  // `count` values from index `first` on. Loading leaves the other values as they are.
  void save(Writer& file, std::size_t first, std::size_t count) const;
  void load(Reader& file, std::size_t first, std::size_t count, double lowest, double highest);

 private:
  struct Level {
    double* sums;
    std::size_t size;
  };

  void grow(std::size_t size);
  void recompute(std::size_t first, std::size_t count);

  std::size_t size_;
  Region memory_;
  std::vector<Level> levels_;  // The values first, the root last.
};

}  // namespace rlctl::buffers
