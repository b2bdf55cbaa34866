#include "buffers/hindsight.h"

#include <cmath>
#include <stdexcept>
#include <string>

namespace rlctl::buffers {

Hindsight::Hindsight(const Options& options, const Columns& obs, const Questions& questions)
    : options_(options), goal_(obs.some(options.achieved, options.columns)), questions_(questions) {
  if (!(options.share >= 0 && options.share <= 1)) {
    throw std::invalid_argument("share must be from 0 to 1");
  }
  if (goal_ != obs.some(options.desired, options.columns)) {
    throw std::invalid_argument("the two goals must have the same space");
  }
  achieved_offset_ = obs.some(0, options.achieved).bytes();
  desired_offset_ = obs.some(0, options.desired).bytes();
}

std::size_t Hindsight::draw_step(const EpisodeIndex::Episode& episode, Random& random) const {
  if (options_.strategy == Strategy::kFinal) return episode.size - 1;
  const std::size_t first = options_.strategy == Strategy::kFuture ? episode.position : 0;
  return first + random.below(episode.size - first);
}

void Hindsight::swap_goals(TransitionStore& store, Random& random,
                           std::span<const TransitionStore::Slot> slots, std::size_t n_step,
                           const BatchArrays& out) {
  const StoreLayout& layout = store.layout();
  const TransitionStore::Rows rows = store.rows();
  windows_.clear();
  stored_rewards_.clear();
  for (auto* each : {&achieved_, &desired_, &rows_}) each->clear();
  const auto ask = [&](TransitionStore::Slot slot, const std::byte* goal) {
    achieved_.push_back(store.next_obs(slot) + achieved_offset_);
    desired_.push_back(goal);
    rows_.push_back(rows.obs(slot));
    stored_rewards_.push_back(rows.link(slot).reward);
  };

  // Evenly spread, since a draw by priority comes in the order of the slots.
  double due = random.unit();
  for (std::size_t row = 0; row < slots.size(); ++row) {
    if ((due += options_.share) < 1) continue;
    due -= 1;
    const EpisodeIndex::Episode episode = store.episode_of(slots[row]);
    const std::byte* goal = store.next_obs(episode[draw_step(episode, random)]) + achieved_offset_;
    for (std::size_t frame = 0; frame < layout.frame_stack; ++frame) {
      for (const Arrays obs : {out.obs, out.next_obs}) {
        goal_.unpack({&goal, 1}, 0, obs.subspan(options_.desired, options_.columns),
                     row * layout.frame_stack + frame);
      }
    }
    const std::size_t first = episode.position, end = std::min(first + n_step, episode.size);
    const bool terminated = rows.link(episode[end - 1]).terminated;
    const std::size_t real_steps = options_.keeps_rest ? end - first : terminated;
    for (std::size_t step = first; step < end; ++step) ask(episode[step], goal);
    for (std::size_t step = end - real_steps; step < end; ++step) {
      const TransitionStore::Slot slot = episode[step];
      ask(slot,
          (options_.pays_next_goal ? store.next_obs(slot) : rows.obs(slot)) + desired_offset_);
    }
    windows_.push_back({row, end - first, real_steps, terminated});
  }
  goal_.unpack(achieved_, 0, questions_.achieved, 0);
  goal_.unpack(desired_, 0, questions_.desired, 0);
  layout.extras.unpack(rows_, rows.action_offset() + layout.action.bytes(), questions_.extras, 0);
}

void Hindsight::settle(std::span<const double> rewards, std::span<const bool> ends, double gamma,
                       const BatchArrays& out) const {
  if (rewards.size() != questions() || ends.size() != questions()) {
    throw std::invalid_argument("each question needs one answer");
  }
  std::size_t first = 0;
  for (const auto& [row, steps, real_steps, terminated] : windows_) {
    double reward = 0, discount = 1;
    for (std::size_t at = first; at < first + steps && discount != 0; ++at) {
      const double rest = options_.keeps_rest ? stored_rewards_[at] - rewards[at + steps] : 0;
      reward += discount * (rewards[at] + rest);
      discount = ends[at] ? 0 : discount * gamma;
    }
    // An ending that the real goal does not explain, such as a crash, holds for any goal.
    if (terminated && !ends[first + steps + real_steps - 1]) discount = 0;
    if (!std::isfinite(static_cast<float>(reward))) {
      throw std::invalid_argument("compute_reward must be finite, not " + std::to_string(reward));
    }
    out.reward[row] = static_cast<float>(reward);
    out.discount[row] = static_cast<float>(discount);
    first += steps + real_steps;
  }
}

}  // namespace rlctl::buffers
