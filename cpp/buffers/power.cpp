#include "buffers/power.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numbers>

#include "buffers/vectorized.h"

namespace rlctl::buffers {
namespace {

using std::bit_cast;
using std::uint64_t;

// Adding it rounds to a whole number, which then sits in the low bits of the sum.
constexpr double kRounder = 0x1.8p52;
constexpr double kMaxExponent = 500;  // Of kHighestPower.

[[gnu::always_inline]] inline double log2_of(double x) {
  // x = 2^e m with m within a factor of root two of 1; ln m = 2 atanh((m - 1) / (m + 1)).
  constexpr uint64_t one = bit_cast<uint64_t>(1.0);
  constexpr uint64_t shift = one - bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const uint64_t biased = (bit_cast<uint64_t>(x) + shift) >> 52;
  const double e = bit_cast<double>(bit_cast<uint64_t>(kRounder) + biased) - (kRounder + 1023);
  const double m = bit_cast<double>(bit_cast<uint64_t>(x) - (biased << 52) + one);
  const double s = (m - 1) / (m + 1), z = s * s, z2 = z * z;
  const double low = (1 + z * (1. / 3)) + z2 * (1. / 5 + z * (1. / 7));
  const double high = (1. / 9 + z * (1. / 11)) + z2 * (1. / 13 + z * (1. / 15));
  return e + s * (2 * std::numbers::log2e) * (low + z2 * z2 * high);
}

[[gnu::always_inline]] inline double exp2_of(double y) {
  y = y < -kMaxExponent ? -kMaxExponent : y;
  y = y > kMaxExponent ? kMaxExponent : y;
  // y = k + f with k whole; the Taylor series of 2^f = e^r follows.
  const double rounded = y + kRounder;
  const double r = (y - (rounded - kRounder)) * std::numbers::ln2, r2 = r * r, r4 = r2 * r2;
  const double low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
  const double middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
  const double high = (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800 + r * (1. / 39916800));
  const double series = low + r4 * (middle + r4 * high);
  return bit_cast<double>(bit_cast<uint64_t>(series) + (bit_cast<uint64_t>(rounded) << 52));
}

RLCTL_VECTORIZED void scaled_logarithms(double* values, std::size_t count, double scale) {
  for (std::size_t i = 0; i < count; ++i) values[i] = scale * log2_of(values[i]);
}

RLCTL_VECTORIZED void powers_of_two(double* values, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) values[i] = exp2_of(values[i]);
}

}  // namespace

void raise_to(std::span<double> values, double exponent) {
  if (exponent == 1) {
    for (double& value : values) value = std::clamp(value, kLowestPower, kHighestPower);
    return;
  }
  scaled_logarithms(values.data(), values.size(), exponent);
  exponentiate(values);
}

void exponentiate(std::span<double> values) { powers_of_two(values.data(), values.size()); }

}  // namespace rlctl::buffers
