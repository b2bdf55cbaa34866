// A store's part of a file: a log of transitions with no links in it. Loading makes the links
// anew, so no file can point outside the store, and the rows' layout is free to change.
#include <cmath>

#include "buffers/transition_store.h"

namespace rlctl::buffers {
namespace {

enum Flags : std::uint16_t { kStartsEpisode = 1, kHasNextObs = 2, kTerminated = 4 };
enum class OpenEpisode : std::uint8_t { kAbsent = 0, kStored = 1, kAllEvicted = 2 };

struct Record {
  std::uint16_t stream, flags;
  float reward;
};

}  // namespace

void TransitionStore::save(Writer& file) const {
  const std::size_t obs_bytes = layout_.obs.bytes();
  file.put<std::uint64_t>(size_);
  file.put<std::uint64_t>(oldest_);
  ids_.save(file);
  for (std::size_t rank = 0; rank < size_; ++rank) {
    const Slot slot = slot_at(rank);
    const Link& link = rows_.link(slot);
    const auto flags = static_cast<std::uint16_t>((link.previous == kNone) * kStartsEpisode |
                                                  !link.has_successor * kHasNextObs |
                                                  link.terminated * kTerminated);
    file.put(Record{link.stream, flags, link.reward});
    file.write(rows_.obs(slot), obs_bytes);
    file.write(rows_.action(slot), action_and_extras_bytes_);
    if (!link.has_successor) file.write(tails_[link.next], obs_bytes);
  }
  for (std::size_t number = 0; number < streams_.size(); ++number) {
    const Stream& stream = streams_[number];
    if (stream.newest == kEvicted) {
      file.put(OpenEpisode::kAllEvicted);
      file.write(tails_[stream.tail], obs_bytes);
    } else {
      file.put(stream.newest == kNone ? OpenEpisode::kAbsent : OpenEpisode::kStored);
    }
    file.put(stream.evicted_frames);
    for (std::size_t age = stream.evicted_frames; age-- > 0;) {
      file.write(evicted_frame(number, age), obs_bytes);
    }
  }
}

void TransitionStore::load(Reader& file) {
  const std::size_t obs_bytes = layout_.obs.bytes();
  const auto read_tail = [&] {
    tails_.reserve(1);
    const std::uint32_t tail = tails_.acquire();
    file.read(tails_[tail], obs_bytes);
    return tail;
  };

  size_ = file.get_count(sizeof(Record) + obs_bytes + action_and_extras_bytes_);
  oldest_ = file.get<std::uint64_t>();
  expect(size_ <= capacity_ && oldest_ < layout_.capacity.value_or(1), "it exceeds its capacity");
  grow_to_fit(size_);
  ids_.load(file, size_);

  for (std::size_t rank = 0; rank < size_; ++rank) {
    const Slot slot = slot_at(rank);
    const auto [number, flags, reward] = file.get<Record>();
    expect(number < streams_.size() && flags < 2 * kTerminated && std::isfinite(reward) &&
               (!(flags & kTerminated) || flags & kHasNextObs),
           "a transition is invalid");
    Slot& newest = streams_[number].newest;
    Slot previous = flags & kStartsEpisode ? kNone : kEvicted;
    if (newest != kNone) {
      Link& before = rows_.link(newest);
      expect(before.has_successor == !(flags & kStartsEpisode), "an episode is broken");
      if (before.has_successor) {
        before.next = slot;
        previous = newest;
      }
    }
    file.read(rows_.obs(slot), obs_bytes);
    file.read(rows_.action(slot), action_and_extras_bytes_);
    rows_.link(slot) = {.next = flags & kHasNextObs ? read_tail() : kNone,
                        .previous = previous,
                        .reward = reward,
                        .stream = number,
                        .has_successor = !(flags & kHasNextObs),
                        .terminated = (flags & kTerminated) != 0};
    newest = slot;
  }

  for (std::size_t number = 0; number < streams_.size(); ++number) {
    Stream& stream = streams_[number];
    const Link* newest = stream.newest == kNone ? nullptr : &rows_.link(stream.newest);
    expect(!newest || !newest->has_successor, "an episode lacks its last observation");
    const auto open = file.get<OpenEpisode>();
    if (open == OpenEpisode::kStored && newest && !newest->terminated) {
      stream.tail = newest->next;
    } else if (open == OpenEpisode::kAllEvicted && !newest) {
      stream.newest = kEvicted;
      stream.tail = read_tail();
    } else {
      expect(open == OpenEpisode::kAbsent, "an unfinished episode is invalid");
      stream.newest = kNone;
    }
    const auto frames = file.get<std::uint32_t>();
    expect(frames < layout_.frame_stack, "it has too many frames");
    for (std::size_t i = 0; i < frames; ++i) file.read(push_evicted_frame(number), obs_bytes);
  }
}

}  // namespace rlctl::buffers
