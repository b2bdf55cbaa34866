#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "buffers/archive.h"

namespace rlctl::buffers {

// xoshiro256++. The standard library's distributions differ between platforms; these do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) {
    for (std::uint64_t& word : state_) {  // SplitMix64
      word = seed += 0x9E3779B97F4A7C15;
      word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
      word = (word ^ word >> 27) * 0x94D049BB133111EB;
      word ^= word >> 31;
    }
  }

  std::uint64_t bits() {
    auto& [a, b, c, d] = state_;
    const std::uint64_t result = std::rotl(a + d, 23) + a, shifted = b << 17;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = std::rotl(d, 45);
    return result;
  }

  // Uniform in [0, bound), biased by at most bound / 2^64.
  std::size_t below(std::size_t bound) { return static_cast<__uint128_t>(bits()) * bound >> 64; }

  void fill_below(std::size_t bound, std::span<std::uint32_t> values) {
    Random local = *this;  // A copy stays in registers.
    for (std::uint32_t& value : values) value = static_cast<std::uint32_t>(local.below(bound));
    *this = local;
  }

  // Uniform in [0, 1).
  double unit() { return static_cast<double>(static_cast<std::int64_t>(bits() >> 11)) * 0x1p-53; }

  void save(Writer& file) const { file.put(state_); }
  void load(Reader& file) {
    state_ = file.get<State>();
    expect(state_ != State{}, "the generator's state is zero");
  }

 private:
  using State = std::array<std::uint64_t, 4>;
  State state_;
};

}  // namespace rlctl::buffers
