#include "buffers/episode_set.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <string>

#include "buffers/power.h"

namespace rlctl::buffers {
namespace {

bool fits_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

}  // namespace

EpisodeSet::EpisodeSet(const EpisodeOptions& options)
    : options_(options),
      return_offset_(options.obs.bytes() + options.action.bytes()),
      random_(options.seed) {
  if (options.max_episodes - 1 >= SumTree::kMaxSize || options.frame_stack == 0) {
    throw std::invalid_argument("max_episodes or frame_stack is out of range");
  }
}

std::size_t EpisodeSet::bytes() const {
  constexpr std::size_t node_bytes = sizeof(Rank) + 4 * sizeof(void*);
  return static_cast<std::size_t>(lengths_.total()) * stride() +
         size() * (sizeof(Episode) + node_bytes) + 2 * SumTree::bytes_for(lengths_.size());
}

bool EpisodeSet::add(Rows rows, std::span<const double> rewards) {
  if (rewards.empty()) throw std::invalid_argument("an episode needs at least one step");
  double to_go = 0;
  for (std::size_t step = rewards.size(); step-- > 0;) {
    to_go += rewards[step];
    if (!fits_float(to_go)) {
      throw std::invalid_argument("rewards and their sums must be finite in float32, and step " +
                                  std::to_string(step) + " is not");
    }
    const auto rounded = static_cast<float>(to_go);
    std::memcpy(&rows[step * stride() + return_offset_], &rounded, sizeof rounded);
  }
  std::size_t slot = size();
  if (slot == options_.max_episodes) {
    if (!options_.evict_oldest && to_go < ranking_.begin()->total_return) return false;
    slot = options_.evict_oldest ? next_id_ % size() : ranking_.begin()->slot;
  }
  place({std::move(rows), rewards.size(), {to_go, next_id_, static_cast<std::uint32_t>(slot)}});
  ++next_id_;
  return true;
}

void EpisodeSet::place(Episode episode) {
  const std::size_t slot = episode.rank.slot;
  const double best_before = ranking_.empty() ? 0 : best_return();
  // Whatever can fail comes first.
  lengths_.grow_to_fit(slot + 1);
  softmax_.grow_to_fit(slot + 1);
  if (slot == episodes_.capacity()) episodes_.reserve(2 * slot + 1);
  ranking_.insert(episode.rank);

  lengths_.set(slot, static_cast<double>(episode.length));
  if (slot == size()) {
    episodes_.push_back(std::move(episode));
  } else {
    ranking_.erase(episodes_[slot].rank);
    episodes_[slot] = std::move(episode);
  }
  if (best_return() != best_before) temperature_.reset();
  if (temperature_) weigh_by_return(slot, 1);
}

// Relative to the best return, so the largest weight is 1 and none overflows.
void EpisodeSet::weigh_by_return(std::size_t first, std::size_t count) {
  const double best = best_return();
  std::uint32_t slots[256];
  double weights[std::size(slots)];
  while (count > 0) {
    const std::size_t part = std::min(count, std::size(slots));
    for (std::size_t i = 0; i < part; ++i) {
      const Rank& rank = episodes_[first + i].rank;
      slots[i] = rank.slot;
      weights[i] = (rank.total_return - best) / *temperature_ * std::numbers::log2e;
    }
    exponentiate({weights, part});
    softmax_.set({slots, part}, {weights, part});
    first += part;
    count -= part;
  }
}

std::vector<EpisodeSet::Summary> EpisodeSet::best(std::size_t count) const {
  std::vector<Summary> best;
  for (auto rank = ranking_.rbegin(); rank != ranking_.rend() && best.size() < count; ++rank) {
    best.push_back({rank->total_return, episodes_[rank->slot].length});
  }
  return best;
}

void EpisodeSet::sample(std::size_t count, By by, double temperature, const EpisodeArrays& out) {
  if (!(temperature > 0)) {
    throw std::invalid_argument("temperature must be positive, not " + std::to_string(temperature));
  }
  if (size() == 0) throw std::invalid_argument("cannot sample: the buffer is empty");
  std::vector<std::uint32_t> slots(count);
  if (by == By::kUniform) {
    random_.fill_below(size(), slots);
  } else {
    if (by == By::kReturn && temperature_ != temperature) {
      temperature_ = temperature;
      weigh_by_return(0, size());
    }
    (by == By::kLength ? lengths_ : softmax_).draw(random_, false, slots);
  }
  gather(slots, out);
}

// A few rows at a time, so that they are still in cache when each column is copied.
void EpisodeSet::gather(std::span<const std::uint32_t> slots, const EpisodeArrays& out) {
  const std::size_t row_bytes = stride(), stack = options_.frame_stack;
  const std::byte* rows[64];
  std::vector<const std::byte*> frames(std::size(rows) * stack);
  for (std::size_t first = 0; first < slots.size(); first += std::size(rows)) {
    const std::size_t count = std::min(std::size(rows), slots.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      const Episode& episode = episodes_[slots[first + i]];
      const std::size_t step = random_.below(episode.length);
      rows[i] = &episode.rows[step * row_bytes];
      __builtin_prefetch(rows[i]);
      __builtin_prefetch(rows[i] + row_bytes / 2);
      __builtin_prefetch(rows[i] + row_bytes - 1);
      out.horizon[first + i] = static_cast<std::int64_t>(episode.length - step);
      for (std::size_t frame = 0; frame < stack; ++frame) {
        frames[i * stack + frame] = rows[i] - std::min(stack - 1 - frame, step) * row_bytes;
      }
    }
    options_.obs.unpack({frames.data(), count * stack}, 0, out.obs, first * stack);
    options_.action.unpack({rows, count}, options_.obs.bytes(), out.action, first);
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(out.return_to_go + first + i, rows[i] + return_offset_, sizeof(float));
    }
  }
}

void EpisodeSet::save(Writer& file) const {
  random_.save(file);
  file.put(next_id_);
  file.put<std::uint64_t>(size());
  for (const Episode& episode : episodes_) {
    file.put(episode.rank.id);
    file.put(episode.rank.total_return);
    file.put<std::uint64_t>(episode.length);
    file.write(episode.rows.get(), episode.length * stride());
  }
}

void EpisodeSet::load(Reader& file) {
  random_.load(file);
  next_id_ = file.get<std::uint64_t>();
  const std::size_t count = file.get_count(stride());
  expect(count <= options_.max_episodes, "it exceeds its capacity");
  expect(next_id_ < std::uint64_t{1} << 62, "an id is out of range");
  for (std::uint32_t slot = 0; slot < count; ++slot) {
    const auto id = file.get<std::uint64_t>();
    const auto total_return = file.get<double>();
    const std::size_t length = file.get_count(stride());
    expect(id < next_id_ && fits_float(total_return) && length > 0, "an episode is invalid");
    Rows rows(new std::byte[length * stride()]);
    file.read(rows.get(), length * stride());
    place({std::move(rows), length, {total_return, id, slot}});
  }
}

}  // namespace rlctl::buffers
