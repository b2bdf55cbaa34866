#pragma once

#include <stdexcept>

#include "buffers/archive.h"
#include "buffers/columns.h"
#include "buffers/region.h"

namespace rlctl::buffers {

// The last few observations of one episode, its first repeated until there are enough.
class FrameStack {
 public:
  FrameStack(Columns obs, std::size_t depth) : obs_(std::move(obs)), depth_(depth) {
    if (depth == 0) throw std::invalid_argument("a frame stack needs at least one frame");
    require_memory(static_cast<double>(depth) * obs_.bytes(), "the frame stack");
    frames_ = Region(depth * obs_.bytes());
  }

  void reset(const std::byte* obs) {
    for (std::size_t i = 0; i < depth_; ++i) std::memcpy(frame(i), obs, obs_.bytes());
    started_ = true;
  }

  void push(const std::byte* obs) {
    if (!started_) throw std::invalid_argument("call reset(obs) before the first push(obs)");
    std::memcpy(frame(0), obs, obs_.bytes());
    oldest_ = (oldest_ + 1) % depth_;
  }

  // Oldest first.
  void copy_to(Arrays out) const {
    for (std::size_t i = 0; i < depth_; ++i) {
      const std::byte* source = frame(i);
      obs_.unpack({&source, 1}, 0, out, i);
    }
  }

  void save(Writer& file) const {
    file.put<std::uint8_t>(started_);
    for (std::size_t i = 0; started_ && i < depth_; ++i) file.write(frame(i), obs_.bytes());
  }

  void load(Reader& file) {
    const auto started = file.get<std::uint8_t>();
    expect(started <= 1, "a flag is invalid");
    started_ = started;
    for (std::size_t i = 0; started_ && i < depth_; ++i) file.read(frame(i), obs_.bytes());
  }

 private:
  std::byte* frame(std::size_t rank) const {
    const std::size_t place = oldest_ + rank;
    return frames_.data() + (place < depth_ ? place : place - depth_) * obs_.bytes();
  }

  Columns obs_;
  std::size_t depth_, oldest_ = 0;
  Region frames_;
  bool started_ = false;
};

}  // namespace rlctl::buffers
