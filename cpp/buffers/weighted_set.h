#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "buffers/random.h"
#include "buffers/sum_tree.h"

namespace rlctl::buffers {

// A sum tree for use alone: it checks every argument and has its own generator.
class WeightedSet {
 public:
  WeightedSet(std::size_t size, std::uint64_t seed) : tree_(size), random_(seed) {}

  double total() const { return tree_.total(); }

  std::vector<double> get(std::span<const std::int64_t> indices) const {
    std::vector<double> values;
    for (const std::uint32_t index : checked(indices)) values.push_back(tree_.get(index));
    return values;
  }

  void set(std::span<const std::int64_t> indices, std::span<const double> values) {
    if (indices.size() != values.size()) {
      throw std::invalid_argument("there are " + std::to_string(indices.size()) + " indices and " +
                                  std::to_string(values.size()) + " values");
    }
    if (!std::ranges::all_of(values, [](double v) { return v >= 0 && v <= SumTree::kMaxValue; })) {
      throw std::invalid_argument("values must be from 0 to 1e290");
    }
    tree_.set(checked(indices), values);
    for (const std::int64_t index : indices) used_ = std::max<std::size_t>(used_, index + 1);
  }

  std::vector<std::uint32_t> find(std::vector<double> targets) const {
    require_weight();
    if (!std::ranges::all_of(targets, [&](double t) { return t >= 0 && t <= total(); })) {
      throw std::invalid_argument("prefix_sums must be from 0 to the total");
    }
    std::vector<std::uint32_t> indices(targets.size());
    tree_.find(targets, indices);
    return indices;
  }

  std::vector<std::uint32_t> sample(std::size_t count, bool stratified) {
    require_weight();
    std::vector<std::uint32_t> indices(count);
    tree_.draw(random_, stratified, indices);
    return indices;
  }

  void save(Writer& file) const {
    random_.save(file);
    file.put<std::uint64_t>(used_);
    tree_.save(file, 0, used_);
  }

  void load(Reader& file) {
    random_.load(file);
    used_ = file.get_count(sizeof(double));
    expect(used_ <= tree_.size(), "it exceeds its capacity");
    tree_.load(file, 0, used_, 0, SumTree::kMaxValue);
  }

 private:
  void require_weight() const {
    if (total() == 0) throw std::invalid_argument("cannot draw: every value in the tree is 0");
  }

  std::vector<std::uint32_t> checked(std::span<const std::int64_t> indices) const {
    for (const std::int64_t index : indices) {
      if (static_cast<std::uint64_t>(index) < tree_.size()) continue;
      throw std::out_of_range("index " + std::to_string(index) + " is outside a tree of " +
                              std::to_string(tree_.size()) + " values");
    }
    return {indices.begin(), indices.end()};
  }

  SumTree tree_;
  Random random_;
  std::size_t used_ = 0;  // Every value from here on is 0.
};

}  // namespace rlctl::buffers
