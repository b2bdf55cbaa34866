#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rlctl::buffers {

// The XXH64 hash.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace rlctl::buffers
