#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include "buffers/archive.h"

namespace rlctl::buffers {

// Between ids and ranks, where rank 0 is the oldest stored transition. Ids are consecutive
// except where transitions were discarded, so nothing is stored for each transition.
class IdMap {
 public:
  // The rank after the newest transition gives the id that will be issued next.
  std::int64_t id_at(std::size_t rank) const {
    const std::int64_t position = evicted_ + static_cast<std::int64_t>(rank);
    if (position >= last_.position) [[likely]] {
      return last_.id + (position - last_.position);
    }
    const Run& run = *--std::ranges::upper_bound(earlier_, position, {}, &Run::position);
    return run.id + (position - run.position);
  }

  // Nothing if that transition was evicted or discarded. The id must have been issued.
  std::optional<std::size_t> rank_of(std::int64_t id) const {
    std::int64_t position = last_.position + (id - last_.id);
    if (id < last_.id) [[unlikely]] {
      const auto next = std::ranges::upper_bound(earlier_, id, {}, &Run::id);
      if (next == earlier_.begin()) return {};
      position = next[-1].position + (id - next[-1].id);
      if (position >= (next == earlier_.end() ? last_ : *next).position) return {};
    }
    if (position < evicted_) return {};
    return position - evicted_;
  }

  void evict_oldest() {
    ++evicted_;
    if (earlier_.empty()) return;
    if ((earlier_.size() > 1 ? earlier_[1] : last_).position <= evicted_) earlier_.pop_front();
  }

  // Gives `ids`, which ascend, to the ranks from `rank` on. Later ranks count on from the last.
  void reassign(std::size_t rank, std::span<const std::int64_t> ids) {
    std::int64_t position = evicted_ + static_cast<std::int64_t>(rank);
    earlier_.push_back(last_);
    while (!earlier_.empty() && (rank == 0 || earlier_.back().position >= position)) {
      earlier_.pop_back();
    }
    for (const std::int64_t id : ids) {
      if (earlier_.empty() || id - position != earlier_.back().id - earlier_.back().position) {
        earlier_.push_back({position, id});
      }
      ++position;
    }
    last_ = earlier_.back();
    earlier_.pop_back();
  }

  void save(Writer& file) const {
    const auto put = [&](const Run& run) {
      const std::int64_t rank = std::max<std::int64_t>(run.position - evicted_, 0);
      file.put(Run{rank, id_at(rank)});
    };
    file.put<std::uint64_t>(earlier_.size() + 1);
    std::ranges::for_each(earlier_, put);
    put(last_);
  }

  // Into a new map, for a store of `size` transitions.
  void load(Reader& file, std::size_t size) {
    const std::size_t runs = file.get_count(sizeof(Run));
    expect(runs > 0, "it has no ids");
    for (std::size_t i = 0; i < runs; ++i) {
      const auto run = file.get<Run>();
      expect(static_cast<std::size_t>(run.position) <= size && run.id >= 0 && run.id < kMaxId,
             "an id is out of range");
      expect(i == 0 ? run.position == 0
                    : run.position > last_.position && run.id > id_at(run.position),
             "its ids are out of order");
      if (i > 0) earlier_.push_back(last_);
      last_ = run;
    }
  }

 private:
  static constexpr std::int64_t kMaxId = std::int64_t{1} << 62;

  // Consecutive ids, from a position that also counts the evicted transitions.
  struct Run {
    std::int64_t position, id;
  };

  std::int64_t evicted_ = 0;
  Run last_{0, 0};
  std::deque<Run> earlier_;
};

}  // namespace rlctl::buffers
