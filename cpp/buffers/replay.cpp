#include "buffers/replay.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "buffers/power.h"

namespace rlctl::buffers {
namespace {

constexpr double kTreeBytesEach = sizeof(double) * 8 / 7.0;

}  // namespace

Replay::Replay(const ReplayOptions& options)
    : store_(options.layout, options.alpha ? kTreeBytesEach : 0),
      n_step_(options.n_step),
      gamma_(options.gamma),
      alpha_(options.alpha.value_or(0)),
      random_(options.seed) {
  if (!std::isfinite(alpha_)) throw std::invalid_argument("alpha must be finite");
  if (options.alpha) tree_.emplace(options.layout.capacity.value_or(1));
}

std::size_t Replay::bytes() const {
  return store_.bytes() + (tree_ ? SumTree::bytes_for(tree_->size()) : 0);
}

void Replay::add(std::size_t first_stream, std::span<const Transition> transitions,
                 std::span<const std::int64_t> offsets) {
  const std::size_t streams = store_.layout().streams;
  const auto offset = [&](std::size_t i) {
    return offsets.empty() ? i : static_cast<std::size_t>(offsets[i]);
  };
  for (std::size_t i = 0; i < transitions.size(); ++i) {
    if (first_stream >= streams || offset(i) >= streams - first_stream) {
      throw std::invalid_argument("env is out of range");
    }
    if (const float reward = transitions[i].reward; !std::isfinite(reward)) {
      throw std::invalid_argument("reward must be finite, not " + std::to_string(reward));
    }
  }
  store_.reserve(transitions.size());
  if (tree_ && !store_.layout().capacity) tree_->grow_to_fit(size() + transitions.size());
  for (std::size_t i = 0; i < transitions.size(); ++i) {
    const Slot slot = store_.add(first_stream + offset(i), transitions[i]);
    if (tree_) tree_->set(slot, highest_);
  }
}

std::size_t Replay::discard_unfinished(std::size_t stream) {
  if (stream >= store_.layout().streams) throw std::invalid_argument("env is out of range");
  const std::size_t discarded = store_.discard_unfinished(stream, [&](Slot from, Slot to) {
    if (tree_) tree_->set(to, tree_->get(from));
  });
  for (std::size_t i = 0; tree_ && i < discarded; ++i) tree_->set(store_.slot_at(size() + i), 0);
  return discarded;
}

void Replay::sample(const Draw& draw, const BatchArrays& out) {
  const std::size_t n_step = std::min(n_step_, draw.longest_window);
  draw.histories ? choose_with_histories(draw, n_step, out.weight) : choose(draw, out.weight);
  gather_windows(store_, slots_, n_step, gamma_, out);
  if (draw.hindsight) draw.hindsight->swap_goals(store_, random_, slots_, n_step, out);
}

void Replay::sample_sequences(const Draw& draw, std::size_t length, const BatchArrays& out) {
  choose(draw, out.weight);
  gather_sequences(store_, slots_, length, gamma_, out);
}

void Replay::require_drawable(const Draw& draw) const {
  if (size() == 0) throw std::invalid_argument("cannot sample: the buffer is empty");
  if (draw.by != Draw::By::kPriority) return;
  if (!tree_) throw std::invalid_argument("this buffer has no priorities");
  if (!(draw.beta >= 0 && std::isfinite(draw.beta))) {
    throw std::invalid_argument("beta must be finite and at least 0, not " +
                                std::to_string(draw.beta));
  }
}

void Replay::choose_with_histories(const Draw& draw, std::size_t n_step, float* weights) {
  require_drawable(draw);
  slots_.resize(draw.count);
  const SumTree* priorities = draw.by == Draw::By::kPriority ? &*tree_ : nullptr;
  draw.histories->draw(store_, random_, priorities, n_step, slots_);
  if (!priorities) return std::fill(weights, weights + draw.count, 1.0f);
  values_.resize(draw.count);
  for (std::size_t i = 0; i < draw.count; ++i) values_[i] = priorities->get(slots_[i]);
  weigh(draw.beta, weights);
}

void Replay::choose(const Draw& draw, float* weights) {
  require_drawable(draw);
  slots_.resize(draw.count);
  std::size_t chosen;
  if (draw.by == Draw::By::kPriority) {
    chosen = choose_by_priority(draw, weights);
  } else {
    if (draw.by == Draw::By::kEpisode) {
      const EpisodeIndex& index = store_.episode_index();
      chosen = choose_uniformly(index.episodes(), draw.replace);
      index.draw_steps(random_, std::span(slots_).first(chosen));
    } else {
      chosen = choose_uniformly(size(), draw.replace);
      for (Slot& rank : std::span(slots_).first(chosen)) rank = store_.slot_at(rank);
    }
    std::fill_n(weights, chosen, 1.0f);
  }
  for (std::size_t i = chosen; i < draw.count; ++i) slots_[i] = slots_[i - chosen];
  std::fill(weights + chosen, weights + draw.count, 0.0f);
}

std::size_t Replay::choose_uniformly(std::size_t population, bool replace) {
  if (replace) {
    random_.fill_below(population, slots_);
    return slots_.size();
  }
  const std::size_t count = std::min(slots_.size(), population);
  distinct_.draw(random_, population, std::span(slots_).first(count));
  return count;
}

std::size_t Replay::choose_by_priority(const Draw& draw, float* weights) {
  const std::size_t count = draw.replace ? draw.count : std::min(draw.count, size());
  const auto slots = std::span(slots_).first(count);
  values_.resize(count);
  if (draw.replace) {
    tree_->draw(random_, true, slots);
    for (std::size_t i = 0; i < count; ++i) values_[i] = tree_->get(slots[i]);
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      double target = random_.unit() * tree_->total();
      tree_->find({&target, 1}, slots.subspan(i, 1));
      values_[i] = tree_->get(slots[i]);
      tree_->set(slots[i], 0);
    }
    tree_->set(slots, values_);
  }
  weigh(draw.beta, weights);
  return count;
}

// (N p)^-beta over the batch's largest: N and the total cancel.
void Replay::weigh(double beta, float* weights) {
  double lowest = std::numeric_limits<double>::infinity();
  for (const double value : values_) lowest = std::min(lowest, value);
  for (double& value : values_) value = lowest / value;
  raise_to(values_, beta);
  std::ranges::transform(values_, weights, [](double value) { return static_cast<float>(value); });
}

void Replay::update_priorities(std::span<const std::int64_t> ids, std::span<double> priorities) {
  if (!tree_) throw std::invalid_argument("this buffer has no priorities");
  if (ids.size() != priorities.size()) {
    throw std::invalid_argument("there are " + std::to_string(ids.size()) + " ids and " +
                                std::to_string(priorities.size()) + " priorities");
  }
  const std::int64_t issued = store_.ids().id_at(size());
  slots_.resize(ids.size());
  std::size_t stored = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::int64_t id = ids[i];
    const double priority = priorities[i];
    if (id < 0 || id >= issued) {
      throw std::invalid_argument("id " + std::to_string(id) + " was never issued by this buffer");
    }
    if (!(priority >= 0 && std::isfinite(priority))) {
      throw std::invalid_argument("priorities must be finite and at least 0, not " +
                                  std::to_string(priority));
    }
    if (const auto rank = store_.ids().rank_of(id)) {
      slots_[stored] = store_.slot_at(*rank);
      tree_->prefetch(slots_[stored]);
      priorities[stored++] = std::max(priority, kPriorityFloor);
    }
  }
  priorities = priorities.first(stored);
  raise_to(priorities, alpha_);
  double highest = highest_;
  for (const double priority : priorities) highest = std::max(highest, priority);
  highest_ = highest;
  tree_->set(std::span(slots_).first(stored), priorities);
}

std::array<std::pair<std::size_t, std::size_t>, 2> Replay::filled_runs() const {
  const std::size_t oldest = store_.slot_at(0), count = std::min(size(), tree_->size() - oldest);
  return {{{oldest, count}, {0, size() - count}}};
}

void Replay::save(Writer& file) const {
  random_.save(file);
  store_.save(file);
  if (!tree_) return;
  file.put(highest_);
  for (const auto& [first, count] : filled_runs()) tree_->save(file, first, count);
}

void Replay::load(Reader& file) {
  random_.load(file);
  store_.load(file);
  if (!tree_) return;
  highest_ = file.get<double>();
  expect(highest_ >= 1 && highest_ <= kHighestPower, "a priority is out of range");
  tree_->grow_to_fit(size());
  for (const auto& [first, count] : filled_runs()) {
    tree_->load(file, first, count, kLowestPower, highest_);
  }
}

}  // namespace rlctl::buffers
