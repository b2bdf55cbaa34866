#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "buffers/archive.h"
#include "buffers/columns.h"
#include "buffers/episode_index.h"
#include "buffers/id_map.h"
#include "buffers/observation_pool.h"
#include "buffers/region.h"

namespace rlctl::buffers {

struct StoreLayout {
  Columns obs, action, extras;
  std::optional<std::size_t> capacity;  // Without one, the store grows.
  std::size_t streams = 1;
  std::size_t frame_stack = 1;
};

struct Transition {
  const std::byte* obs;
  const std::byte* action_and_extras;
  const std::byte* next_obs;
  float reward;
  bool terminated, truncated;
};

// One ring of rows for all streams, so the oldest transition goes first however unevenly they
// advance. A row holds an observation, a Link, an action and extras, and links to its neighbours
// in the episode. Its next observation is its successor's own; a row with no successor has a
// "tail" in a pool instead.
class TransitionStore {
 public:
  using Slot = std::uint32_t;

  static constexpr std::size_t kMaxCapacity = std::size_t{1} << 31;
  static constexpr std::size_t kMaxStreams = 65536, kMaxFrameStack = 65536;
  static constexpr Slot kNone = ~Slot{0}, kEvicted = kNone - 1;

  struct Link {
    Slot next;      // The successor, or else the tail's place in the pool.
    Slot previous;  // kNone at an episode's start, or kEvicted.
    float reward;
    std::uint16_t stream;
    bool has_successor, terminated;
  };

  // Addresses within rows. Small enough for a hot loop to keep in registers.
  struct Rows {
    std::byte* data;
    std::size_t stride, link_offset;

    std::byte* obs(Slot slot) const { return data + slot * stride; }
    Link& link(Slot slot) const { return *reinterpret_cast<Link*>(obs(slot) + link_offset); }
    std::byte* action(Slot slot) const { return obs(slot) + action_offset(); }
    std::size_t action_offset() const { return link_offset + sizeof(Link); }
  };

  // Refuses a capacity that memory cannot hold along with `other_bytes_each` for each transition.
  TransitionStore(StoreLayout layout, double other_bytes_each);

  const StoreLayout& layout() const { return layout_; }
  const Rows& rows() const { return rows_; }
  const IdMap& ids() const { return ids_; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const;

  // Rank 0 is the oldest transition.
  Slot slot_at(std::size_t rank) const {
    const std::size_t slot = oldest_ + rank;
    return static_cast<Slot>(slot - (slot >= capacity_) * capacity_);
  }
  std::size_t rank_of(Slot slot) const { return slot + (slot < oldest_) * capacity_ - oldest_; }

  void find_ids(std::span<const Slot> slots, std::int64_t* __restrict ids) const;

  // The next observation of a row that has no successor.
  const std::byte* tail(const Link& link) const { return tails_[link.next]; }

  const std::byte* next_obs(Slot slot) const {
    const Link& link = rows_.link(slot);
    return link.has_successor ? rows_.obs(link.next) : tail(link);
  }

  // The observations up to the one in `slot`, oldest first, the episode's first repeated to fill.
  void find_frames(Slot slot, std::span<const std::byte*> frames) const;

  // Made on first use and then kept up to date, so only those who draw episodes pay for it.
  const EpisodeIndex& episode_index();
  EpisodeIndex::Episode episode_of(Slot slot) {
    return episode_index().episode_of(rows_.link(slot).stream, slot);
  }

  // After this, `count` calls of add() cannot run out of memory.
  void reserve(std::size_t count) {
    tails_.reserve(count);
    if (!layout_.capacity) grow_to_fit(size_ + count);
  }
  Slot add(std::size_t stream, const Transition& transition);

  // Removes the stream's open episode and closes the gaps. Returns how many transitions went.
  std::size_t discard_unfinished(std::size_t stream, const std::function<void(Slot, Slot)>& moved);

  void save(Writer& file) const;
  void load(Reader& file);  // Into a new store, which is unusable if this throws.

 private:
  struct Stream {
    Slot newest = kNone;  // Of the open episode: kNone if there is none, or kEvicted.
    std::uint32_t tail = 0;
    // The latest evicted frames of one episode, which its oldest stored rows still stack on.
    std::uint32_t evicted_frames = 0, next_evicted_frame = 0;
  };

  static bool is_stored(Slot slot) { return slot < kEvicted; }

  void grow_to_fit(std::size_t size);
  void evict_oldest();
  void move_row(Slot from, Slot to);
  void index_newest(Slot slot);
  // Age 0 is the frame evicted last.
  const std::byte* evicted_frame(std::size_t stream, std::size_t age) const;
  std::byte* push_evicted_frame(std::size_t stream);

  StoreLayout layout_;
  std::size_t capacity_, oldest_ = 0, size_ = 0;
  std::size_t action_and_extras_bytes_;
  Region memory_, evicted_frames_;
  Rows rows_;
  ObservationPool tails_;
  std::vector<Stream> streams_;
  IdMap ids_;
  std::optional<EpisodeIndex> episode_index_;
};

}  // namespace rlctl::buffers
