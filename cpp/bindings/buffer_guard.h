#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <mutex>
#include <string>

#include "buffers/archive.h"

namespace rlctl {

namespace py = pybind11;

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which aborts the process in py::gil_scoped_release. This parks the thread, as 3.14 does.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* thread_;
};

// A buffer that threads share. No Python code runs under its lock, and nobody waits for the lock
// with the GIL in hand, so the two cannot deadlock.
template <typename Buffer>
class Guarded {
 public:
  template <typename... Arguments>
  explicit Guarded(Arguments&&... arguments) : buffer_(std::forward<Arguments>(arguments)...) {}

  // Calls `work(buffer)`, which moves about `bytes`. Short work keeps the GIL, because winning it
  // back from a busy thread takes milliseconds.
  template <typename Work>
  auto use(std::size_t bytes, Work work) {
    if (bytes < kLargeCopy) {
      if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) return work(buffer_);
    }
    const WithoutGil released;
    const std::lock_guard lock(mutex_);
    return work(buffer_);
  }

  // Writes to a file descriptor, or without one returns the file's bytes.
  py::object save(const std::string& header, py::handle descriptor) {
    std::string bytes;
    buffers::Writer::Sink sink = [&](std::span<const std::byte> part) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    };
    if (!descriptor.is_none()) sink = buffers::file_sink(descriptor.cast<int>());
    use(kLargeCopy, [&](const Buffer& buffer) {
      buffers::Writer file(sink);
      file.put_text(header);
      buffer.save(file);
      file.finish();
    });
    return py::bytes(bytes);
  }

  // `blank` is a new buffer with the same options. It takes this one's place once it is complete.
  void load(buffers::Reader& file, Buffer blank) {
    use(kLargeCopy, [&](Buffer& buffer) {
      blank.load(file);
      file.finish();
      buffer = std::move(blank);
    });
  }

 private:
  static constexpr std::size_t kLargeCopy = 512 << 10;

  std::mutex mutex_;
  Buffer buffer_;
};

}  // namespace rlctl
