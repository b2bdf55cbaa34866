// What a recurrent network must have seen before each transition of a batch. Sequences of
// observations are laid end to end, and several transitions share one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "buffers/random.h"
#include "buffers/sum_tree.h"
#include "buffers/transition_store.h"

namespace rlctl::buffers {

class Histories {
 public:
  using Slot = TransitionStore::Slot;

  struct Out {
    std::size_t rows;
    Arrays obs;
    bool* starts;  // Whether a row does not follow on from the one before. So is each unused one.
    // For each transition, the rows of its two observations.
    std::int64_t *place, *next_place;
  };

  // An episode of up to `length` steps comes whole. Of a longer one, transitions come from the
  // later half of a sequence, or from a first half that begins the episode.
  Histories(std::size_t length, const Out& out) : length_(length), out_(out) {}

  // Draws `slots` uniformly, or in proportion to `priorities`, and writes their histories.
  void draw(TransitionStore& store, Random& random, const SumTree* priorities, std::size_t n_step,
            std::span<Slot> slots);

 private:
  // Positions in an episode. That of its size is its last next observation.
  struct Sequence {
    EpisodeIndex::Episode episode;
    std::size_t begin, first_drawn, end_drawn, end, row;
  };

  Sequence around(const EpisodeIndex::Episode& episode, Random& random, std::size_t n_step) const;
  static std::size_t draw_from(const Sequence& sequence, Random& random, const SumTree* priorities);
  void write(const TransitionStore& store, const Sequence& sequence);

  std::size_t length_;
  Out out_;
  std::vector<Sequence> sequences_;
  std::vector<const std::byte*> frames_;
};

}  // namespace rlctl::buffers
