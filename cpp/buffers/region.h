#pragma once

#include <cstddef>
#include <new>
#include <string>
#include <utility>

namespace rlctl::buffers {

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Throws if `bytes` exceed the memory of this machine or container. A double cannot overflow.
void require_memory(double bytes, const std::string& purpose);

// Zeroed memory, aligned to a cache line, that costs nothing until it is touched.
class Region {
 public:
  Region() = default;
  explicit Region(std::size_t bytes);
  Region(Region&& other) noexcept { *this = std::move(other); }
  Region& operator=(Region&& other) noexcept;
  ~Region();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  // Keeps the contents, but may move them.
  void grow_to_fit(std::size_t bytes) {
    if (bytes > size_) grow(bytes);
  }

 private:
  void grow(std::size_t bytes);

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace rlctl::buffers
