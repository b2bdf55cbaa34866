#include <cmath>
#include <vector>

#include "buffers/power.h"
#include "buffers/sum_tree.h"
#include "check.h"

using namespace rlctl::buffers;

namespace {

void test_powers_agree_with_the_c_library() {
  Random random(0);
  for (const double exponent : {0.0, 0.001, 0.4, 0.6, 1.0, 2.5}) {
    std::vector<double> values(20001, 1.0);
    for (double& value : std::span(values).subspan(1)) value = std::exp(random.unit() * 80 - 40);
    std::vector<double> powers = values;
    raise_to(powers, exponent);
    CHECK(powers[0] == 1);
    for (std::size_t i = 0; i < values.size(); ++i) {
      CHECK(std::abs(powers[i] / std::pow(values[i], exponent) - 1) < 1e-12);
    }
  }
  double extremes[] = {-INFINITY, -1e300, 0, 3, 1e300};
  exponentiate(extremes);
  CHECK(extremes[0] == kLowestPower && extremes[1] == kLowestPower);
  CHECK(extremes[2] == 1 && extremes[3] == 8 && extremes[4] == kHighestPower);
}

// Exact resumption rests on this: a loaded tree may have less spare room than the saved one.
void test_a_tree_depends_only_on_its_values() {
  Random random(1);
  for (std::size_t size = 1; size < 700; size += 1 + size / 8) {
    SumTree grown(1), exact(size), roomy(size * 100);
    std::vector<std::uint32_t> indices;
    std::vector<double> values;
    for (std::uint32_t i = 0; i < size; ++i) {
      indices.push_back(i);
      values.push_back(i > 0 && random.below(3) == 0 ? 0 : std::exp(random.unit() * 60 - 30));
      grown.grow_to_fit(i + 1);
      grown.set(i, 1e100);
      grown.set(i, values[i]);
    }
    exact.set(indices, values);
    roomy.set(indices, values);
    CHECK(grown.total() == exact.total() && roomy.total() == exact.total());

    const auto found_in = [](const SumTree& tree) {
      std::vector<double> targets;
      for (int i = 0; i <= 100; ++i) targets.push_back(tree.total() * (i / 100.0));
      std::vector<std::uint32_t> found(targets.size());
      tree.find(targets, found);
      return found;
    };
    CHECK(found_in(grown) == found_in(exact) && found_in(roomy) == found_in(exact));
    for (const std::uint32_t index : found_in(roomy)) CHECK(values.at(index) > 0);
  }
}

}  // namespace

void test_numbers() {
  test_powers_agree_with_the_c_library();
  test_a_tree_depends_only_on_its_values();
}
