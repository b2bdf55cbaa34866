#include "buffers/transition_store.h"

#include <algorithm>
#include <string>

namespace rlctl::buffers {
namespace {

std::size_t aligned_for_link(std::size_t bytes) {
  constexpr std::size_t unit = alignof(TransitionStore::Link);
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

TransitionStore::TransitionStore(StoreLayout layout, double other_bytes_each)
    : layout_(std::move(layout)),
      capacity_(layout_.capacity.value_or(kMaxCapacity)),
      action_and_extras_bytes_(layout_.action.bytes() + layout_.extras.bytes()),
      tails_(layout_.obs.bytes()) {
  const auto within = [](std::size_t value, std::size_t most) { return value - 1 < most; };
  if (!within(capacity_, kMaxCapacity) || !within(layout_.streams, kMaxStreams) ||
      !within(layout_.frame_stack, kMaxFrameStack)) {
    throw std::invalid_argument("capacity, num_envs or frame_stack is out of range");
  }
  rows_.link_offset = aligned_for_link(layout_.obs.bytes());
  rows_.stride = aligned_for_link(rows_.link_offset + sizeof(Link) + action_and_extras_bytes_);

  const std::size_t rows = layout_.capacity.value_or(1);
  const double frames = static_cast<double>(layout_.streams * layout_.frame_stack);
  require_memory(rows * (rows_.stride + other_bytes_each) + frames * layout_.obs.bytes(),
                 "a capacity of " + std::to_string(rows) + " transitions");
  grow_to_fit(rows);
  if (layout_.frame_stack > 1) {
    evicted_frames_ = Region(layout_.streams * (layout_.frame_stack - 1) * layout_.obs.bytes());
  }
  streams_.resize(layout_.streams);
}

std::size_t TransitionStore::bytes() const {
  return layout_.capacity.value_or(size_) * rows_.stride + tails_.bytes() + evicted_frames_.size() +
         (episode_index_ ? episode_index_->bytes() : 0);
}

void TransitionStore::grow_to_fit(std::size_t size) {
  if (size > kMaxCapacity) throw OutOfMemory("a buffer holds at most 2**31 transitions");
  memory_.grow_to_fit(size * rows_.stride);
  rows_.data = memory_.data();
}

TransitionStore::Slot TransitionStore::add(std::size_t stream_number,
                                           const Transition& transition) {
  if (size_ == capacity_) evict_oldest();
  const Slot slot = slot_at(size_++);
  const std::size_t obs_bytes = layout_.obs.bytes();
  Stream& stream = streams_[stream_number];

  const bool continues =
      stream.newest != kNone && std::memcmp(tails_[stream.tail], transition.obs, obs_bytes) == 0;
  if (is_stored(stream.newest) && continues) {
    Link& previous = rows_.link(stream.newest);
    previous.next = slot;
    previous.has_successor = true;
  } else if (stream.newest != kEvicted) {
    stream.tail = tails_.acquire();  // The old one stays with the row that ended an episode.
  }

  rows_.link(slot) = {.next = stream.tail,
                      .previous = continues ? stream.newest : kNone,
                      .reward = transition.reward,
                      .stream = static_cast<std::uint16_t>(stream_number),
                      .has_successor = false,
                      .terminated = transition.terminated};
  std::memcpy(rows_.obs(slot), transition.obs, obs_bytes);
  std::memcpy(rows_.action(slot), transition.action_and_extras, action_and_extras_bytes_);
  std::memcpy(tails_[stream.tail], transition.next_obs, obs_bytes);
  stream.newest = transition.terminated || transition.truncated ? kNone : slot;
  if (episode_index_) index_newest(slot);
  return slot;
}

void TransitionStore::evict_oldest() {
  const auto slot = static_cast<Slot>(oldest_);
  const Link& link = rows_.link(slot);
  Stream& stream = streams_[link.stream];
  if (link.has_successor) {
    rows_.link(link.next).previous = kEvicted;
  } else if (stream.newest == slot) {
    stream.newest = kEvicted;  // It keeps the tail, to tell whether the episode goes on.
  } else {
    tails_.release(link.next);
  }
  if (layout_.frame_stack > 1) {
    if (link.previous == kNone) stream.evicted_frames = 0;
    std::memcpy(push_evicted_frame(link.stream), rows_.obs(slot), layout_.obs.bytes());
  }
  if (episode_index_) episode_index_->pop_oldest(link.stream);
  ids_.evict_oldest();
  oldest_ = slot_at(1);
  --size_;
}

const std::byte* TransitionStore::evicted_frame(std::size_t stream, std::size_t age) const {
  const std::size_t kept = layout_.frame_stack - 1;
  const std::size_t place = (streams_[stream].next_evicted_frame + kept - 1 - age) % kept;
  return evicted_frames_.data() + (stream * kept + place) * layout_.obs.bytes();
}

std::byte* TransitionStore::push_evicted_frame(std::size_t stream_number) {
  const auto kept = static_cast<std::uint32_t>(layout_.frame_stack - 1);
  Stream& stream = streams_[stream_number];
  const std::size_t place = stream.next_evicted_frame;
  stream.next_evicted_frame = (stream.next_evicted_frame + 1) % kept;
  stream.evicted_frames = std::min(stream.evicted_frames + 1, kept);
  return evicted_frames_.data() + (stream_number * kept + place) * layout_.obs.bytes();
}

void TransitionStore::find_ids(std::span<const Slot> slots, std::int64_t* __restrict ids) const {
  for (const Slot slot : slots) *ids++ = ids_.id_at(rank_of(slot));
}

void TransitionStore::find_frames(Slot slot, std::span<const std::byte*> frames) const {
  const std::size_t stream = rows_.link(slot).stream;
  std::size_t missing = frames.size();
  for (; missing > 0 && is_stored(slot); slot = rows_.link(slot).previous) {
    frames[--missing] = rows_.obs(slot);
  }
  if (slot == kEvicted) {
    for (std::size_t age = 0; missing > 0 && age < streams_[stream].evicted_frames; ++age) {
      frames[--missing] = evicted_frame(stream, age);
    }
  }
  for (; missing > 0; --missing) frames[missing - 1] = frames[missing];
}

const EpisodeIndex& TransitionStore::episode_index() {
  if (!episode_index_) {
    episode_index_.emplace(layout_.streams);
    for (std::size_t rank = 0; rank < size_ && episode_index_; ++rank) index_newest(slot_at(rank));
    if (!episode_index_) throw OutOfMemory("there is no memory left to index the episodes");
  }
  return *episode_index_;
}

void TransitionStore::index_newest(Slot slot) {
  const Link& link = rows_.link(slot);
  try {
    episode_index_->push_newest(link.stream, slot, link.previous == kNone);
  } catch (const std::bad_alloc&) {
    episode_index_.reset();  // It can be made again, and an add must not fail half done.
  }
}

void TransitionStore::move_row(Slot from, Slot to) {
  std::memcpy(rows_.obs(to), rows_.obs(from), rows_.stride);
  const Link& link = rows_.link(to);
  if (is_stored(link.previous)) rows_.link(link.previous).next = to;
  if (link.has_successor) rows_.link(link.next).previous = to;
  if (streams_[link.stream].newest == from) streams_[link.stream].newest = to;
}

std::size_t TransitionStore::discard_unfinished(std::size_t stream_number,
                                                const std::function<void(Slot, Slot)>& moved) {
  Stream& stream = streams_[stream_number];
  if (stream.newest == kNone) return 0;
  std::size_t first = size_;
  for (Slot slot = stream.newest; is_stored(slot); slot = rows_.link(slot).previous) {
    first = rank_of(slot);
  }
  const auto stream_at = [&](std::size_t rank) { return rows_.link(slot_at(rank)).stream; };

  std::vector<std::int64_t> ids;
  for (std::size_t rank = first; rank <= size_; ++rank) {
    if (rank == size_ || stream_at(rank) != stream_number) ids.push_back(ids_.id_at(rank));
  }
  ids_.reassign(first, ids);
  for (std::size_t rank = first; episode_index_ && rank < size_; ++rank) {
    episode_index_->pop_newest(stream_at(rank));
  }
  std::size_t kept = first;
  for (std::size_t rank = first; rank < size_; ++rank) {
    if (stream_at(rank) == stream_number) continue;
    const Slot from = slot_at(rank), to = slot_at(kept++);
    move_row(from, to);
    moved(from, to);
    if (episode_index_) index_newest(to);
  }
  tails_.release(stream.tail);
  stream.newest = kNone;
  return std::exchange(size_, kept) - kept;
}

}  // namespace rlctl::buffers
