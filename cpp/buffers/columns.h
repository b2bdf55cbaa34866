#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace rlctl::buffers {

// Where each column's array starts, in the columns' order.
using Arrays = std::span<std::byte* const>;

// The leaves of a space. They are stored side by side, and a batch has one array for each.
class Columns {
 public:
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

  // `count` of them, from the column `first` on.
  Columns some(std::size_t first, std::size_t count) const;
  bool operator==(const Columns&) const = default;

  // Copies the values that start `offset` bytes into each of `sources` to consecutive rows.
  void unpack(std::span<const std::byte* const> sources, std::size_t offset, Arrays arrays,
              std::size_t first_row) const;
  void zero(Arrays arrays, std::size_t first_row, std::size_t rows) const;

 private:
  struct Column {
    std::size_t offset, bytes;
    bool operator==(const Column&) const = default;
  };

  std::vector<Column> columns_;
  std::size_t bytes_ = 0;
};

}  // namespace rlctl::buffers
