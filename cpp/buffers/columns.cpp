#include "buffers/columns.h"

#include <cstring>
#include <stdexcept>

namespace rlctl::buffers {
namespace {

using Sources = std::span<const std::byte* const>;

// Most fields are a few words long, where a call to memcpy would cost more than the copy. Two
// overlapping moves of a fixed width cover any size from that width to twice as much.
template <std::size_t kWidth>
void copy_short(Sources sources, std::size_t offset, std::size_t bytes, std::byte* to) {
  const std::size_t last = bytes - kWidth;
  for (const std::byte* source : sources) {
    std::memcpy(to, source + offset, kWidth);
    std::memcpy(to + last, source + offset + last, kWidth);
    to += bytes;
  }
}

void copy_any(Sources sources, std::size_t offset, std::size_t bytes, std::byte* to) {
  for (const std::byte* source : sources) {
    std::memcpy(to, source + offset, bytes);
    to += bytes;
  }
}

auto copier_for(std::size_t bytes) {
  if (bytes == 0 || bytes > 128) return copy_any;
  if (bytes > 96) return copy_short<64>;
  if (bytes > 64) return copy_short<48>;
  if (bytes > 32) return copy_short<32>;
  if (bytes > 16) return copy_short<16>;
  if (bytes >= 8) return copy_short<8>;
  if (bytes >= 4) return copy_short<4>;
  return bytes >= 2 ? copy_short<2> : copy_short<1>;
}

}  // namespace

Columns Columns::some(std::size_t first, std::size_t count) const {
  if (first > size() || count > size() - first) throw std::invalid_argument("no such columns");
  Columns found;
  for (std::size_t i = first; i < first + count; ++i) found.append(columns_[i].bytes);
  return found;
}

void Columns::unpack(Sources sources, std::size_t offset, Arrays arrays,
                     std::size_t first_row) const {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto [start, bytes] = columns_[i];
    copier_for(bytes)(sources, offset + start, bytes, arrays[i] + first_row * bytes);
  }
}

void Columns::zero(Arrays arrays, std::size_t first_row, std::size_t rows) const {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    std::memset(arrays[i] + first_row * columns_[i].bytes, 0, rows * columns_[i].bytes);
  }
}

}  // namespace rlctl::buffers
