#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace rlctl::buffers {

// Most fields are a few words long, and a call to memcpy would cost more than the copy.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::size_t bytes) {
  const auto both_ends = [&](std::size_t width) __attribute__((always_inline)) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes <= 16) {
    if (bytes >= 8) return both_ends(8);
    if (bytes >= 4) return both_ends(4);
    if (bytes >= 2) return both_ends(2);
    if (bytes == 1) *to = *from;
    return;
  }
  if (bytes <= 32) return both_ends(16);
  if (bytes <= 64) return both_ends(32);
  if (bytes <= 96) return both_ends(48);
  if (bytes <= 128) return both_ends(64);
  std::memcpy(to, from, bytes);
}

// Where each column's array starts, in the columns' order.
using Arrays = std::span<std::byte* const>;

// The leaves of a space. They are stored side by side, and a batch has one array for each.
class Columns {
 public:
  struct Column {
    std::size_t offset, bytes;
  };

  Columns() = default;
  Columns(std::initializer_list<std::size_t> sizes) {
    for (const std::size_t bytes : sizes) append(bytes);
  }

  void append(std::size_t bytes) {
    columns_.push_back({bytes_, bytes});
    bytes_ += bytes;
  }

  std::size_t bytes() const { return bytes_; }
  std::size_t size() const { return columns_.size(); }
  const Column& operator[](std::size_t index) const { return columns_[index]; }

  // Copies one stored value to row `row` of `arrays`.
  [[gnu::always_inline]] void unpack(const std::byte* value, Arrays arrays, std::size_t row) const {
    const Column* column = columns_.data();
    for (std::byte* array : arrays) {
      const auto [offset, bytes] = *column++;
      copy_bytes(array + row * bytes, value + offset, bytes);
    }
  }

  void zero(Arrays arrays, std::size_t first_row, std::size_t rows) const {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      std::memset(arrays[i] + first_row * columns_[i].bytes, 0, rows * columns_[i].bytes);
    }
  }

 private:
  std::vector<Column> columns_;
  std::size_t bytes_ = 0;
};

}  // namespace rlctl::buffers
