// Powers to about 13 digits. The C library's are slower, and their last bit differs between
// platforms, which would change what a seed draws.
#pragma once

#include <span>

namespace rlctl::buffers {

// Results are held within these, so their sums and ratios are finite and positive.
constexpr double kLowestPower = 0x1p-500, kHighestPower = 0x1p500;

// Each value, which must be positive and normal, to the power `exponent`.
void raise_to(std::span<double> values, double exponent);

// Two to the power of each value.
void exponentiate(std::span<double> values);

}  // namespace rlctl::buffers
