#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "buffers/region.h"

namespace rlctl::buffers {

// Numbered places for single observations, which are used again once released.
class ObservationPool {
 public:
  explicit ObservationPool(std::size_t observation_bytes)
      : stride_(std::max(observation_bytes, sizeof free_)) {}

  std::byte* operator[](std::uint32_t place) const { return memory_.data() + place * stride_; }
  std::size_t bytes() const { return places_ * stride_; }

  // After this, `count` calls of acquire() cannot fail.
  void reserve(std::size_t count) { memory_.grow_to_fit((places_ + count) * stride_); }

  std::uint32_t acquire() {
    if (free_ == kNone) return places_++;
    const std::uint32_t place = free_;
    std::memcpy(&free_, (*this)[place], sizeof free_);
    return place;
  }

  void release(std::uint32_t place) {
    std::memcpy((*this)[place], &free_, sizeof free_);
    free_ = place;
  }

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  std::size_t stride_;
  Region memory_;
  std::uint32_t places_ = 0;
  std::uint32_t free_ = kNone;  // Each released place holds the number of the next.
};

}  // namespace rlctl::buffers
