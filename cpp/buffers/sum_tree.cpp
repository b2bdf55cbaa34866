#include "buffers/sum_tree.h"

#include <algorithm>
#include <bit>

namespace rlctl::buffers {
namespace {

constexpr std::size_t kFanOut = 8, kFanOutBits = 3;

std::size_t parents_of(std::size_t nodes) { return (nodes + kFanOut - 1) / kFanOut; }

// Recomputed from the children: adding differences drifts until an empty slot can be drawn.
double sum_of_children(const double* level, std::size_t parent) {
  const double* c = level + parent * kFanOut;
  return ((c[0] + c[4]) + (c[2] + c[6])) + ((c[1] + c[5]) + (c[3] + c[7]));
}

// Whether `target` lies past `left`, which is then taken off it. A vector comparison gives a mask,
// where a scalar one would compile to a branch that is wrong half of the time.
using Lane = double __attribute__((vector_size(16)));
std::size_t passes(double left, Lane& target) {
  const Lane amount = {left, 0};
  const auto past = amount <= target;
  target -= std::bit_cast<Lane>(std::bit_cast<decltype(amount <= target)>(amount) & past);
  return past[0];
}

// The child that holds `target`, which becomes an offset into that child.
std::size_t descend(const double* c, double& target) {
  Lane rest = {target, 0};
  std::size_t child = passes((c[0] + c[2]) + (c[1] + c[3]), rest) & 4;
  child += passes(c[child] + c[child + 1], rest) & 2;
  child += passes(c[child], rest) & 1;
  target = rest[0];
  // Rounding can carry a target past the last child that has any weight.
  while (c[child] == 0 && child > 0) [[unlikely]] {
    target = c[--child];
  }
  return child;
}

}  // namespace

std::size_t SumTree::bytes_for(std::size_t size) {
  std::size_t nodes = kFanOut;
  do {
    size = parents_of(size);
    nodes += size * kFanOut;
  } while (size > 1);
  return nodes * sizeof(double);
}

SumTree::SumTree(std::size_t size) : size_(size) {
  if (size == 0 || size > kMaxSize)
    throw std::invalid_argument("a sum tree's size is out of range");
  memory_ = Region(bytes_for(size));
  auto* sums = reinterpret_cast<double*>(memory_.data());
  do {
    levels_.push_back({sums, size});
    size = parents_of(size);
    sums += size * kFanOut;
  } while (size > 1);
  levels_.push_back({sums, 1});
}

void SumTree::grow(std::size_t size) {
  SumTree larger(std::max(size, std::min(2 * size_, kMaxSize)));
  std::copy_n(levels_[0].sums, size_, larger.levels_[0].sums);
  larger.recompute(0, size_);
  *this = std::move(larger);
}

void SumTree::recompute(std::size_t first, std::size_t count) {
  if (count == 0) return;
  std::size_t last = first + count - 1;
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    first /= kFanOut;
    last /= kFanOut;
    for (std::size_t node = first; node <= last; ++node) {
      levels_[level].sums[node] = sum_of_children(levels_[level - 1].sums, node);
    }
  }
}

void SumTree::set(std::size_t index, double value) {
  levels_[0].sums[index] = value;
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    index /= kFanOut;
    levels_[level].sums[index] = sum_of_children(levels_[level - 1].sums, index);
  }
}

void SumTree::set(std::span<const std::uint32_t> indices, std::span<const double> values) {
  for (std::size_t i = 0; i < indices.size(); ++i) levels_[0].sums[indices[i]] = values[i];
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    const double* below = levels_[level - 1].sums;
    const auto [sums, size] = levels_[level];
    if (size <= indices.size()) {
      for (std::size_t node = 0; node < size; ++node) sums[node] = sum_of_children(below, node);
      continue;
    }
    for (const std::size_t index : indices) {
      const std::size_t node = index >> level * kFanOutBits;
      sums[node] = sum_of_children(below, node);
    }
  }
}

// Level by level for the whole batch, so that its cache misses overlap.
void SumTree::find(std::span<double> targets, std::span<std::uint32_t> indices) const {
  std::ranges::fill(indices, 0);
  for (std::size_t level = levels_.size() - 1; level-- > 0;) {
    const double* sums = levels_[level].sums;
    const double* below = levels_[level - (level > 0)].sums;
    const std::size_t spread = level > 0 ? kFanOut : 1;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const std::size_t first = indices[i] * kFanOut;
      const std::size_t node = first + descend(sums + first, targets[i]);
      indices[i] = static_cast<std::uint32_t>(node);
      __builtin_prefetch(below + node * spread);
    }
  }
}

void SumTree::draw(Random& random, bool stratified, std::span<std::uint32_t> indices) const {
  std::vector<double> targets(indices.size());
  const double part = stratified ? total() / static_cast<double>(indices.size()) : total();
  double parts_before = 0;
  for (double& target : targets) {
    target = (parts_before + random.unit()) * part;
    parts_before += stratified;
  }
  find(targets, indices);
}

void SumTree::save(Writer& file, std::size_t first, std::size_t count) const {
  file.write(levels_[0].sums + first, count * sizeof(double));
}

void SumTree::load(Reader& file, std::size_t first, std::size_t count, double lowest,
                   double highest) {
  const std::span values(levels_[0].sums + first, count);
  file.read(values.data(), values.size_bytes());
  expect(std::ranges::all_of(values, [&](double v) { return v >= lowest && v <= highest; }),
         "a priority is out of range");
  recompute(first, count);
}

}  // namespace rlctl::buffers
