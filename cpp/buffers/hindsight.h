// Hindsight replay (Andrychowicz et al., 2017): a sampled window gets a goal that its episode
// reached. The caller then says what that goal would have paid, and whether it ends the episode.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "buffers/gather.h"
#include "buffers/random.h"

namespace rlctl::buffers {

class Hindsight {
 public:
  enum class Strategy { kFuture, kFinal, kEpisode };

  struct Options {
    Strategy strategy;
    double share;
    // Whether what a stored reward has beyond the real goal's is added to the new goal's.
    bool keeps_rest;
    bool pays_next_goal;  // Whether the real goal is that of the next observation.
    // Each goal is `columns` of the observation's, from these on.
    std::size_t achieved, desired, columns;
  };

  // A row for each step to judge, of which there are at most `most_questions`.
  struct Questions {
    Arrays achieved, desired, extras;
  };

  // One for each step of a window, and one about the real goal if its rest or its ending counts.
  static std::size_t most_questions(std::size_t count, std::size_t n_step) {
    return 2 * count * n_step;
  }

  Hindsight(const Options& options, const Columns& obs, const Questions& questions);

  // Changes the goals in `out`, which holds the windows of `slots`, and writes the questions.
  void swap_goals(TransitionStore& store, Random& random,
                  std::span<const TransitionStore::Slot> slots, std::size_t n_step,
                  const BatchArrays& out);

  std::size_t questions() const { return achieved_.size(); }

  // Sums those windows anew, from an answer to each question.
  void settle(std::span<const double> rewards, std::span<const bool> ends, double gamma,
              const BatchArrays& out) const;

 private:
  struct Window {
    std::size_t row, steps, real_steps;  // The last few are asked about again, with the real goal.
    bool terminated;
  };

  std::size_t draw_step(const EpisodeIndex::Episode& episode, Random& random) const;

  Options options_;
  Columns goal_;
  std::size_t achieved_offset_, desired_offset_;
  Questions questions_;
  std::vector<Window> windows_;
  std::vector<const std::byte*> achieved_, desired_, rows_;  // For each question.
  std::vector<float> stored_rewards_;
};

}  // namespace rlctl::buffers
