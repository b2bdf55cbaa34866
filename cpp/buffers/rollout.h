// What an on-policy agent computes over a rollout: transitions in the order in which they came,
// each from one of several streams. Streams may take unequal turns.
#pragma once

#include <cstdint>
#include <span>

namespace rlctl::buffers {

// The place of the transition that follows each one in its episode, or -1 where none is there.
void find_successors(std::span<const std::int64_t> streams, std::span<const bool> ended,
                     std::span<std::int64_t> successors);

// Generalised advantages (Schulman et al., 2016). `next_values` is 0 after a termination. At a
// time limit or the rollout's end it stands for the rest, since no successor does.
void estimate_advantages(std::span<const double> rewards, std::span<const double> values,
                         std::span<const double> next_values,
                         std::span<const std::int64_t> successors, double gamma, double lambda,
                         std::span<double> advantages);

// The numbers from 0, each once, in an order that the seed decides.
void shuffle_places(std::uint64_t seed, std::span<std::int64_t> places);

}  // namespace rlctl::buffers
