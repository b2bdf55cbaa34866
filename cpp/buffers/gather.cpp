#include "buffers/gather.h"

#include <algorithm>
#include <vector>

namespace rlctl::buffers {
namespace {

using Slot = TransitionStore::Slot;
using Link = TransitionStore::Link;

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kRowsAhead = 12;          // About as many misses as a core keeps in flight.
constexpr std::size_t kMaxPrefetchBytes = 768;  // Past this the hardware sees a stream by itself.

[[gnu::always_inline]] inline void prefetch(std::uintptr_t first, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + offset));
  }
  __builtin_prefetch(reinterpret_cast<const void*>(first + bytes - 1));
}

template <bool kStacked>
class Gatherer {
 public:
  Gatherer(const TransitionStore& store, std::size_t n_step, double gamma, const BatchArrays& out)
      : store_(store),
        layout_(store.layout()),
        rows_(store.rows()),
        n_step_(n_step),
        gamma_(gamma),
        out_(out),
        frames_(kStacked ? layout_.frame_stack : 0) {}

  // Guesses that streams take turns, since waiting for a link would cost a second miss.
  [[gnu::always_inline]] void prefetch_window(Slot slot) const {
    const auto row = reinterpret_cast<std::uintptr_t>(rows_.obs(slot));
    const std::size_t steps = std::min<std::size_t>(n_step_, 8);
    const std::size_t earlier = kStacked ? std::min<std::size_t>(frames_.size() - 1, 8) : 0;
    const std::size_t bytes = (earlier + steps) * rows_.stride + rows_.link_offset;
    if (layout_.streams == 1 && bytes <= kMaxPrefetchBytes) {
      return prefetch(row - earlier * rows_.stride, bytes);
    }
    const std::size_t turn = layout_.streams * rows_.stride;
    const bool whole = rows_.stride <= kMaxPrefetchBytes / 2;
    for (std::size_t i = 0; i <= earlier + steps; ++i) {
      const std::uintptr_t neighbour = row + (i - earlier) * turn;
      whole ? prefetch(neighbour, rows_.stride) : prefetch(neighbour + rows_.link_offset, 1);
    }
  }

  [[gnu::always_inline]] void copy_window(Slot slot, std::size_t row) {
    Slot last = slot;
    const Link* link = &rows_.link(slot);
    double reward = link->reward, discount = gamma_;
    std::size_t steps = 1;
    for (; steps < n_step_ && link->has_successor; ++steps) {
      last = link->next;
      link = &rows_.link(last);
      reward += discount * link->reward;
      discount *= gamma_;
    }
    const Link end = *link;
    out_.reward[row] = static_cast<float>(reward);
    out_.discount[row] = static_cast<float>(discount) * !end.terminated;
    out_.id[row] = store_.ids().id_at(store_.rank_of(slot));

    if constexpr (kStacked) {
      store_.find_frames(slot, frames_);
      copy_frames(out_.obs, row);
      store_.find_frames(last, std::span(frames_).first(frames_.size() - 1));
      frames_.back() = store_.next_obs(end);
      copy_frames(out_.next_obs, row);
    } else {
      layout_.obs.unpack(rows_.obs(slot), out_.obs, row);
      layout_.obs.unpack(store_.next_obs(end), out_.next_obs, row);
    }
    layout_.action.unpack(rows_.action(slot), out_.action, row);
    layout_.extras.unpack(rows_.action(slot) + layout_.action.bytes(), out_.extras, row);
    if (out_.steps) {
      out_.steps[row] = static_cast<std::int64_t>(steps);
      out_.has_next_action[row] = end.has_successor;
      layout_.action.unpack(rows_.action(end.has_successor ? end.next : last), out_.next_action,
                            row);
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
  void copy_frames(Arrays arrays, std::size_t row) const {
    std::size_t frame_row = row * frames_.size();
    for (const std::byte* frame : frames_) layout_.obs.unpack(frame, arrays, frame_row++);
  }

  const TransitionStore& store_;
  const StoreLayout& layout_;
  const TransitionStore::Rows rows_;
  const std::size_t n_step_;
  const double gamma_;
  const BatchArrays out_;
  std::vector<const std::byte*> frames_;
};

template <bool kStacked>
void windows(const TransitionStore& store, std::span<const Slot> slots, std::size_t n_step,
             double gamma, const BatchArrays& out) {
  Gatherer<kStacked> gatherer(store, n_step, gamma, out);
  const std::size_t count = slots.size();
  for (std::size_t i = 0; i < std::min(kRowsAhead, count); ++i) gatherer.prefetch_window(slots[i]);
  for (std::size_t i = 0; i < count; ++i) {
    if (i + kRowsAhead < count) gatherer.prefetch_window(slots[i + kRowsAhead]);
    gatherer.copy_window(slots[i], i);
  }
}

template <bool kStacked>
void sequences(const TransitionStore& store, std::span<const Slot> slots, std::size_t length,
               double gamma, const BatchArrays& out) {
  Gatherer<kStacked> gatherer(store, 1, gamma, out);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (i + 1 < slots.size()) gatherer.prefetch_window(slots[i + 1]);
    const std::size_t first = i * length;
    std::size_t steps = 0;
    for (Slot slot = slots[i]; steps < length;) {
      gatherer.copy_window(slot, first + steps++);
      const Link& link = store.rows().link(slot);
      if (!link.has_successor) break;
      slot = link.next;
    }
    gatherer.zero_rows(first + steps, length - steps);
    std::fill_n(out.mask + first, steps, true);
    std::fill_n(out.mask + first + steps, length - steps, false);
  }
}

}  // namespace

void gather_windows(const TransitionStore& store, std::span<const Slot> slots, std::size_t n_step,
                    double gamma, const BatchArrays& out) {
  const auto gather = store.layout().frame_stack > 1 ? windows<true> : windows<false>;
  gather(store, slots, n_step, gamma, out);
}

void gather_sequences(const TransitionStore& store, std::span<const Slot> slots, std::size_t length,
                      double gamma, const BatchArrays& out) {
  const auto gather = store.layout().frame_stack > 1 ? sequences<true> : sequences<false>;
  gather(store, slots, length, gamma, out);
}

}  // namespace rlctl::buffers
