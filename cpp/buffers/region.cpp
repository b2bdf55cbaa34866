#include "buffers/region.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "buffers/control_group.h"

namespace rlctl::buffers {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::string gigabytes(double bytes) {
  char text[64];
  std::snprintf(text, sizeof text, "%.1f GB", bytes / 1e9);
  return text;
}

// Random reads from a large buffer would otherwise miss the TLB every time.
void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= 2 * kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

// Whole huge pages, because Linux then aligns the mapping to one.
std::size_t mapped_size(std::size_t bytes) {
  if (bytes < 2 * kHugePage) return std::max<std::size_t>(bytes, 1);
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

#ifdef __SANITIZE_ADDRESS__
// The sanitizer sees overruns on the heap, but not in a mapping.
constexpr std::align_val_t kAlignment{64};
void* acquire(std::size_t bytes) { return std::memset(operator new(bytes, kAlignment), 0, bytes); }
void release(void* data, std::size_t) { operator delete(data, kAlignment); }
#else
[[noreturn]] void refuse(std::size_t bytes) {
  throw OutOfMemory("the system refused " + gigabytes(bytes) + " of memory for a buffer");
}

void* acquire(std::size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) refuse(bytes);
  return data;
}
void release(void* data, std::size_t bytes) { munmap(data, bytes); }
#endif

void* enlarge(void* data, std::size_t bytes, std::size_t new_bytes) {
  if (!data) return acquire(new_bytes);
#if defined(MREMAP_MAYMOVE) && !defined(__SANITIZE_ADDRESS__)
  void* moved = mremap(data, bytes, new_bytes, MREMAP_MAYMOVE);
  if (moved == MAP_FAILED) refuse(new_bytes);
#else
  void* moved = std::memcpy(acquire(new_bytes), data, bytes);
  release(data, bytes);
#endif
  return moved;
}

}  // namespace

void require_memory(double bytes, const std::string& purpose) {
  if (bytes < 1e7) return;
  if (const double limit = memory_limit(); bytes > limit) {
    throw OutOfMemory(gigabytes(bytes) + " of memory are needed for " + purpose +
                      ", and this machine has " + gigabytes(limit));
  }
}

Region::Region(std::size_t bytes) { grow(bytes); }

Region& Region::operator=(Region&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Region::~Region() {
  if (data_) release(data_, size_);
}

void Region::grow(std::size_t bytes) {
  require_memory(bytes, "the buffer");
  // Smaller steps once it is large, so that the check above comes before memory runs out.
  const std::size_t step = size_ < (std::size_t{1} << 30) ? size_ : size_ / 8;
  const std::size_t new_size = mapped_size(std::max(bytes, size_ + step));
  data_ = static_cast<std::byte*>(enlarge(data_, size_, new_size));
  size_ = new_size;
  prefer_huge_pages(data_, size_);
}

}  // namespace rlctl::buffers
