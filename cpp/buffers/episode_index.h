#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "buffers/random.h"

namespace rlctl::buffers {

// Finds any step of any stored episode at once, though the streams' steps are interleaved.
class EpisodeIndex {
 public:
  // The stored steps of one, with the position of the step that it was found by.
  struct Episode {
    std::deque<std::uint32_t>::const_iterator slots;
    std::size_t size, position;

    std::uint32_t operator[](std::size_t step) const {
      return slots[static_cast<std::ptrdiff_t>(step)];
    }
  };

  explicit EpisodeIndex(std::size_t streams) : streams_(streams) {}

  std::size_t episodes() const { return episodes_; }
  std::size_t bytes() const {
    std::size_t steps = 0;
    for (const Stream& stream : streams_) steps += stream.slots.size();
    return (steps + numbers_.size()) * sizeof(std::uint32_t) + episodes_ * sizeof(std::size_t);
  }

  void push_newest(std::size_t stream, std::uint32_t slot, bool starts_episode) {
    auto& [slots, starts, evicted] = streams_[stream];
    if (starts_episode || slots.empty()) {
      starts.push_back(evicted + slots.size());
      ++episodes_;
    }
    if (slot >= numbers_.size()) numbers_.resize(slot + std::size_t{1});
    numbers_[slot] = static_cast<std::uint32_t>(evicted + slots.size());
    slots.push_back(slot);
  }

  Episode episode_of(std::size_t stream, std::uint32_t slot) const {
    const auto& [slots, starts, evicted] = streams_[stream];
    const std::size_t place = static_cast<std::uint32_t>(numbers_[slot] - evicted);
    const auto later = std::ranges::upper_bound(starts, evicted + place);
    const std::size_t first = later[-1] - evicted;
    const std::size_t end = later == starts.end() ? slots.size() : *later - evicted;
    return {slots.begin() + static_cast<std::ptrdiff_t>(first), end - first, place - first};
  }

  void pop_newest(std::size_t stream) {
    auto& [slots, starts, evicted] = streams_[stream];
    slots.pop_back();
    if (starts.back() == evicted + slots.size()) {
      starts.pop_back();
      --episodes_;
    }
  }

  void pop_oldest(std::size_t stream) {
    auto& [slots, starts, evicted] = streams_[stream];
    slots.pop_front();
    starts.front() = ++evicted;
    if (slots.empty() || (starts.size() > 1 && starts[1] == evicted)) {
      starts.pop_front();
      --episodes_;
    }
  }

  // Replaces each episode's number by the slot of one of its steps. Episodes are numbered
  // stream by stream, oldest first.
  void draw_steps(Random& random, std::span<std::uint32_t> episodes) const {
    std::vector<std::size_t> episodes_before{0};
    for (const Stream& stream : streams_) {
      episodes_before.push_back(episodes_before.back() + stream.starts.size());
    }
    for (std::uint32_t& value : episodes) {
      const auto before = std::ranges::upper_bound(episodes_before, value) - 1;
      const auto& [slots, starts, evicted] = streams_[before - episodes_before.begin()];
      const std::size_t episode = value - *before, first = starts[episode] - evicted;
      const std::size_t end =
          episode + 1 < starts.size() ? starts[episode + 1] - evicted : slots.size();
      value = slots[first + random.below(end - first)];
    }
  }

 private:
  struct Stream {
    std::deque<std::uint32_t> slots;
    std::deque<std::size_t> starts;  // Of episodes, in steps since the index was made.
    std::size_t evicted = 0;
  };

  std::vector<Stream> streams_;
  std::vector<std::uint32_t> numbers_;  // Of each slot's step in its stream, modulo 2^32.
  std::size_t episodes_ = 0;
};

}  // namespace rlctl::buffers
