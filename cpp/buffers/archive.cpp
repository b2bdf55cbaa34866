#include "buffers/archive.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "buffers/checksum.h"

namespace rlctl::buffers {
namespace {

constexpr char kSignature[8] = {'R', 'L', 'C', 'T', 'L', 'B', 'U', 'F'};
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kBlockBytes = 256 << 10;  // Stays in cache between the hash and the copy.
constexpr std::size_t kLengthBytes = 4, kChecksumBytes = 8;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

}  // namespace

Writer::Writer(Sink sink)
    : sink_(std::move(sink)),
      block_(new std::byte[kLengthBytes + kBlockBytes + kChecksumBytes]),
      cursor_(block_.get() + kLengthBytes),
      end_(cursor_ + kBlockBytes) {
  sink_(std::as_bytes(std::span(kSignature)));
  sink_(std::as_bytes(std::span(&kVersion, 1)));
}

void Writer::put_text(const std::string& text) {
  put<std::uint64_t>(text.size());
  write(text.data(), text.size());
}

void Writer::write_across_blocks(const void* data, std::size_t bytes) {
  const auto* from = static_cast<const std::byte*>(data);
  while (bytes > 0) {
    if (cursor_ == end_) flush();
    const std::size_t part = std::min<std::size_t>(bytes, end_ - cursor_);
    cursor_ = std::copy_n(from, part, cursor_);
    from += part;
    bytes -= part;
  }
}

void Writer::flush() {
  std::byte* payload = block_.get() + kLengthBytes;
  const auto length = static_cast<std::uint32_t>(cursor_ - payload);
  // Seeded with the one before, so blocks cannot be dropped or reordered.
  checksum_ = checksum({payload, length}, checksum_);
  std::memcpy(block_.get(), &length, kLengthBytes);
  std::memcpy(cursor_, &checksum_, kChecksumBytes);
  sink_({block_.get(), cursor_ + kChecksumBytes});
  cursor_ = payload;
}

void Writer::finish() {
  if (cursor_ != block_.get() + kLengthBytes) flush();
  flush();  // An empty block ends the file.
}

Reader::Reader(Source source, std::uint64_t file_bytes)
    : source_(std::move(source)),
      file_bytes_(file_bytes),
      block_(new std::byte[kBlockBytes + kChecksumBytes]),
      cursor_(block_.get()),
      end_(cursor_) {
  char signature[sizeof kSignature] = {};
  source_(std::as_writable_bytes(std::span(signature)));
  if (!std::ranges::equal(signature, kSignature)) throw BadFile("this is not an rlctl buffer file");
  std::uint32_t version;
  fetch(&version, sizeof version);
  if (version != kVersion) {
    throw BadFile("the file has format version " + std::to_string(version) +
                  ", and this rlctl reads version " + std::to_string(kVersion));
  }
}

void Reader::fetch(void* data, std::size_t bytes) {
  expect(source_({static_cast<std::byte*>(data), bytes}) == bytes, "it is cut short");
}

std::size_t Reader::next_block() {
  std::uint32_t length;
  fetch(&length, kLengthBytes);
  expect(length <= kBlockBytes, "a block is too long");
  fetch(block_.get(), length + kChecksumBytes);
  checksum_ = checksum({block_.get(), length}, checksum_);
  expect(std::memcmp(block_.get() + length, &checksum_, kChecksumBytes) == 0,
         "a checksum does not match");
  cursor_ = block_.get();
  end_ = cursor_ + length;
  return length;
}

void Reader::read_across_blocks(void* data, std::size_t bytes) {
  auto* to = static_cast<std::byte*>(data);
  while (bytes > 0) {
    if (cursor_ == end_) expect(next_block() > 0, "its contents end early");
    const std::size_t part = std::min<std::size_t>(bytes, end_ - cursor_);
    to = std::copy_n(cursor_, part, to);
    cursor_ += part;
    bytes -= part;
  }
}

std::size_t Reader::get_count(std::size_t item_bytes) {
  const auto count = get<std::uint64_t>();
  expect(count <= file_bytes_ / std::max<std::size_t>(item_bytes, 1), "it is cut short");
  return count;
}

std::string Reader::get_text() {
  std::string text(get_count(1), '\0');
  read(text.data(), text.size());
  return text;
}

void Reader::finish() {
  std::byte extra;
  expect(cursor_ == end_ && next_block() == 0 && source_({&extra, 1}) == 0,
         "it goes on after its contents");
}

Writer::Sink file_sink(int descriptor) {
  return [descriptor](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) throw_errno();
      if (written > 0) bytes = bytes.subspan(written);
    }
  };
}

Reader file_reader(int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) != 0) throw_errno();
  const auto source = [descriptor](std::span<std::byte> bytes) {
    std::size_t filled = 0;
    while (filled < bytes.size()) {
      const ssize_t got = ::read(descriptor, bytes.data() + filled, bytes.size() - filled);
      if (got == 0) break;
      if (got < 0 && errno != EINTR) throw_errno();
      if (got > 0) filled += got;
    }
    return filled;
  };
  return Reader(source, status.st_size);
}

Reader memory_reader(std::span<const std::byte> bytes) {
  const auto source = [rest = bytes](std::span<std::byte> to) mutable {
    const std::size_t part = std::min(to.size(), rest.size());
    std::copy_n(rest.data(), part, to.data());
    rest = rest.subspan(part);
    return part;
  };
  return Reader(source, bytes.size());
}

}  // namespace rlctl::buffers
