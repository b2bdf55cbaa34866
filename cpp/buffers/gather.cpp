#include "buffers/gather.h"

#include <algorithm>
#include <vector>

namespace rlctl::buffers {
namespace {

using Slot = TransitionStore::Slot;
using Link = TransitionStore::Link;

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kRowsAhead = 16;  // Enough to keep as many misses in flight as a core can.
constexpr std::size_t kMaxChunk = 16, kChunkBytes = 16 << 10;

// The cache lines that a window probably needs. Following its links would wait for one miss after
// another, so this guesses that the streams take turns.
class Prefetcher {
 public:
  Prefetcher(const TransitionStore& store, std::size_t n_step) {
    const TransitionStore::Rows& rows = store.rows();
    const auto turn = static_cast<std::ptrdiff_t>(store.layout().streams * rows.stride);
    const std::ptrdiff_t earlier = std::min<std::size_t>(store.layout().frame_stack - 1, 4);
    const std::ptrdiff_t steps = std::min<std::size_t>(n_step, 5);
    if (rows.stride > kLongRow) {
      for (auto i = -earlier; i < steps; ++i) cover(i * turn + rows.link_offset, 1);
    } else if (store.layout().streams == 1 && rows.stride <= 3 * kCacheLine) {
      cover(-earlier * turn, (earlier + steps) * turn + rows.link_offset);
    } else {
      for (auto i = -earlier; i <= 0; ++i) cover(i * turn, rows.stride);
      for (auto i = 1; i < steps; ++i) cover(i * turn + rows.link_offset, 1);
      cover(steps * turn, rows.link_offset);
    }
  }

  [[gnu::always_inline]] void operator()(const std::byte* row) const {
    const auto start = reinterpret_cast<std::uintptr_t>(row);
    for (std::size_t i = 0; i < count_; i += 4) {
      for (std::size_t j = i; j < i + 4; ++j) {
        __builtin_prefetch(reinterpret_cast<const void*>(start + offsets_[j]));
      }
    }
  }

 private:
  static constexpr std::size_t kLongRow = 1024;  // The hardware sees such a stream by itself.

  void cover(std::ptrdiff_t first, std::size_t bytes) {
    for (std::size_t at = 0; at + 1 < bytes + kCacheLine && count_ < std::size(offsets_);
         at += kCacheLine) {
      offsets_[count_++] = first + std::min(at, bytes - 1);
    }
  }

  std::ptrdiff_t offsets_[40] = {};  // Used four at a time.
  std::size_t count_ = 0;
};

// Works in chunks that fit the first cache: it follows each window's links, and then copies one
// column after another, each in a loop that does nothing else.
class Gatherer {
 public:
  Gatherer(const TransitionStore& store, std::size_t n_step, double gamma, const BatchArrays& out)
      : store_(store),
        layout_(store.layout()),
        n_step_(n_step),
        gamma_(gamma),
        out_(out),
        prefetch_(store, n_step),
        chunk_(std::clamp<std::size_t>(kChunkBytes / layout_.frame_stack / store.rows().stride, 1,
                                       kMaxChunk)),
        frames_(layout_.frame_stack > 1 ? chunk_ * layout_.frame_stack : 0) {}

  [[gnu::always_inline]] void prefetch(Slot slot) const { prefetch_(store_.rows().obs(slot)); }

  void copy(std::span<const Slot> slots, std::size_t first_row) {
    for (std::size_t done = 0; done < slots.size(); done += chunk_) {
      const std::size_t count = std::min(chunk_, slots.size() - done);
      follow_windows(slots.subspan(done), count, first_row + done);
      copy_columns(slots.subspan(done, count), first_row + done);
    }
  }

  void zero_rows(std::size_t first, std::size_t count) const {
    const std::size_t stack = layout_.frame_stack;
    layout_.obs.zero(out_.obs, first * stack, count * stack);
    layout_.obs.zero(out_.next_obs, first * stack, count * stack);
    layout_.action.zero(out_.action, first, count);
    layout_.extras.zero(out_.extras, first, count);
    std::fill_n(out_.reward + first, count, 0.0f);
    std::fill_n(out_.discount + first, count, 0.0f);
    std::fill_n(out_.id + first, count, -1);
  }

 private:
  void follow_windows(std::span<const Slot> slots, std::size_t count, std::size_t first_row) {
    const TransitionStore::Rows rows = store_.rows();
    float* const rewards = out_.reward + first_row;
    float* const discounts = out_.discount + first_row;
    const std::size_t n_step = n_step_;
    for (std::size_t i = 0; i < count; ++i) {
      if (i + kRowsAhead < slots.size()) prefetch_(rows.obs(slots[i + kRowsAhead]));
      Slot last = slots[i];
      const Link* link = &rows.link(last);
      starts_[i] = rows.obs(last);
      double reward = link->reward, discount = gamma_;
      std::size_t steps = 1;
      for (; steps < n_step && link->has_successor; ++steps) {
        last = link->next;
        link = &rows.link(last);
        reward += discount * link->reward;
        discount *= gamma_;
      }
      next_obs_[i] = link->has_successor ? rows.obs(link->next) : store_.tail(*link);
      lasts_[i] = last;
      steps_[i] = static_cast<std::int64_t>(steps);
      rewards[i] = static_cast<float>(reward);
      discounts[i] = link->terminated ? 0 : static_cast<float>(discount);
    }
  }

  void copy_columns(std::span<const Slot> slots, std::size_t row) {
    const std::size_t count = slots.size(), action = store_.rows().action_offset();
    const std::span starts(starts_, count);
    if (layout_.frame_stack > 1) {
      copy_stacks(slots, row);
    } else {
      layout_.obs.unpack(starts, 0, out_.obs, row);
      layout_.obs.unpack({next_obs_, count}, 0, out_.next_obs, row);
    }
    layout_.action.unpack(starts, action, out_.action, row);
    layout_.extras.unpack(starts, action + layout_.action.bytes(), out_.extras, row);
    store_.find_ids(slots, out_.id + row);
    if (!out_.steps) return;
    std::copy_n(steps_, count, out_.steps + row);
    for (std::size_t i = 0; i < count; ++i) {
      const Link& link = store_.rows().link(lasts_[i]);
      out_.has_next_action[row + i] = link.has_successor;
      starts[i] = store_.rows().obs(link.has_successor ? link.next : lasts_[i]);
    }
    layout_.action.unpack(starts, action, out_.next_action, row);
  }

  void copy_stacks(std::span<const Slot> slots, std::size_t row) {
    const std::size_t stack = layout_.frame_stack;
    const std::span frames(frames_.data(), slots.size() * stack);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      store_.find_frames(slots[i], frames.subspan(i * stack, stack));
    }
    layout_.obs.unpack(frames, 0, out_.obs, row * stack);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      store_.find_frames(lasts_[i], frames.subspan(i * stack, stack - 1));
      frames[i * stack + stack - 1] = next_obs_[i];
    }
    layout_.obs.unpack(frames, 0, out_.next_obs, row * stack);
  }

  const TransitionStore& store_;
  const StoreLayout& layout_;
  const std::size_t n_step_;
  const double gamma_;
  const BatchArrays& out_;
  const Prefetcher prefetch_;
  const std::size_t chunk_;
  std::vector<const std::byte*> frames_;
  // For each window of the chunk.
  const std::byte* starts_[kMaxChunk];
  const std::byte* next_obs_[kMaxChunk];
  Slot lasts_[kMaxChunk];
  std::int64_t steps_[kMaxChunk];
};

}  // namespace

void gather_windows(const TransitionStore& store, std::span<const Slot> slots, std::size_t n_step,
                    double gamma, const BatchArrays& out) {
  Gatherer gatherer(store, n_step, gamma, out);
  for (const Slot slot : slots.first(std::min(kRowsAhead, slots.size()))) gatherer.prefetch(slot);
  gatherer.copy(slots, 0);
}

void gather_sequences(const TransitionStore& store, std::span<const Slot> slots, std::size_t length,
                      double gamma, const BatchArrays& out) {
  Gatherer gatherer(store, 1, gamma, out);
  std::vector<Slot> sequence;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (i + 1 < slots.size()) gatherer.prefetch(slots[i + 1]);
    sequence.assign(1, slots[i]);
    while (sequence.size() < length && store.rows().link(sequence.back()).has_successor) {
      sequence.push_back(store.rows().link(sequence.back()).next);
    }
    const std::size_t first = i * length, steps = sequence.size();
    gatherer.copy(sequence, first);
    gatherer.zero_rows(first + steps, length - steps);
    std::fill_n(out.mask + first, steps, true);
    std::fill_n(out.mask + first + steps, length - steps, false);
  }
}

}  // namespace rlctl::buffers
