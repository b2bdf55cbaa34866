#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include "buffers/region.h"

namespace rlctl {

// Memory for one field's large arrays, taken back when NumPy frees them. The allocator would hand
// it to the system, and faulting it in again takes ten times as long as filling it.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  static constexpr std::size_t kSmallest = 64 << 10, kLargest = 256 << 20;

  struct Loan {
    std::byte* data;
    pybind11::capsule owner;
  };

  BlockPool() { spare_.reserve(kMaxSpare); }

  // This and the owner's release both hold the GIL, which is all the locking they need.
  Loan lend(std::size_t bytes) {
    if (bytes != bytes_) spare_.clear();
    bytes_ = bytes;
    auto block = std::make_unique<Block>(Block{weak_from_this(), bytes, take_region()});
    Loan loan{block->region.data(), pybind11::capsule(block.get(), &take_back)};
    block.release();
    return loan;
  }

 private:
  static constexpr std::size_t kMaxSpare = 2;

  struct Block {
    std::weak_ptr<BlockPool> pool;
    std::size_t bytes;
    buffers::Region region;
  };

  buffers::Region take_region() {
    if (spare_.empty()) return buffers::Region(bytes_);
    buffers::Region region = std::move(spare_.back());
    spare_.pop_back();
    return region;
  }

  static void take_back(void* pointer) {
    const std::unique_ptr<Block> block(static_cast<Block*>(pointer));
    const auto pool = block->pool.lock();
    if (pool && pool->bytes_ == block->bytes && pool->spare_.size() < kMaxSpare) {
      pool->spare_.push_back(std::move(block->region));
    }
  }

  std::size_t bytes_ = 0;
  std::vector<buffers::Region> spare_;
};

}  // namespace rlctl
