// Turns slots into a batch: n-step windows and frame stacks are put together here.
#pragma once

#include <cstdint>
#include <span>

#include "buffers/columns.h"
#include "buffers/transition_store.h"

namespace rlctl::buffers {

// The arrays to fill. They may overlap or be changed meanwhile, so nothing is read back from them.
struct BatchArrays {
  Arrays obs, action, next_obs, extras;
  float* reward = nullptr;
  float* discount = nullptr;
  float* weight = nullptr;
  std::int64_t* id = nullptr;
  // All three or none, and only for transitions.
  std::int64_t* steps = nullptr;
  bool* has_next_action = nullptr;
  Arrays next_action;
  // Only for sequences.
  bool* mask = nullptr;
};

// One row for each slot: the window of up to `n_step` transitions that starts there.
void gather_windows(const TransitionStore& store, std::span<const TransitionStore::Slot> slots,
                    std::size_t n_step, double gamma, const BatchArrays& out);

// `length` rows for each slot: single transitions from there on, then masked rows of zeros.
void gather_sequences(const TransitionStore& store, std::span<const TransitionStore::Slot> slots,
                      std::size_t length, double gamma, const BatchArrays& out);

}  // namespace rlctl::buffers
