#include "buffers/histories.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace rlctl::buffers {

// A part of an episode is met as often as its transitions are together, so a further draw within
// that part has the chances of a draw from the whole buffer.
void Histories::draw(TransitionStore& store, Random& random, const SumTree* priorities,
                     std::size_t n_step, std::span<Slot> slots) {
  if (length_ == 0 || out_.rows < length_ + n_step) {
    throw std::invalid_argument("the histories have no room for one sequence");
  }
  sequences_.clear();
  std::size_t used = 0;
  while (sequences_.size() < slots.size()) {
    Slot slot;
    if (priorities) {
      double target = random.unit() * priorities->total();
      priorities->find({&target, 1}, {&slot, 1});
    } else {
      slot = store.slot_at(random.below(store.size()));
    }
    Sequence sequence = around(store.episode_of(slot), random, n_step);
    if (used + sequence.end - sequence.begin > out_.rows) break;
    sequence.row = std::exchange(used, used + sequence.end - sequence.begin);
    write(store, sequences_.emplace_back(sequence));
  }
  const std::size_t stack = store.layout().frame_stack;
  store.layout().obs.zero(out_.obs, used * stack, (out_.rows - used) * stack);
  std::fill(out_.starts + used, out_.starts + out_.rows, true);

  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Sequence& sequence = sequences_[i % sequences_.size()];
    const std::size_t position =
        i < sequences_.size() ? sequence.episode.position : draw_from(sequence, random, priorities);
    const std::size_t next = std::min(position + n_step, sequence.episode.size);
    slots[i] = sequence.episode[position];
    out_.place[i] = static_cast<std::int64_t>(sequence.row + position - sequence.begin);
    out_.next_place[i] = static_cast<std::int64_t>(sequence.row + next - sequence.begin);
  }
}

Histories::Sequence Histories::around(const EpisodeIndex::Episode& episode, Random& random,
                                      std::size_t n_step) const {
  std::size_t first = 0, end = episode.size;
  if (episode.size > length_) {
    const std::size_t part = (length_ + 1) / 2, shift = random.below(part);
    const std::size_t edge = (episode.position + shift) / part * part + part - shift;
    first = edge - std::min(edge, part);
    end = std::min(edge, episode.size);
  }
  const std::size_t begin = end - std::min(end, length_);
  return {episode, begin, first, end, std::min(end + n_step, episode.size + 1), 0};
}

std::size_t Histories::draw_from(const Sequence& sequence, Random& random,
                                 const SumTree* priorities) {
  const std::size_t first = sequence.first_drawn, end = sequence.end_drawn;
  if (!priorities) return first + random.below(end - first);
  double left = 0;
  for (std::size_t at = first; at < end; ++at) left += priorities->get(sequence.episode[at]);
  left *= random.unit();
  std::size_t at = first;
  while (at + 1 < end && (left -= priorities->get(sequence.episode[at])) >= 0) ++at;
  return at;
}

void Histories::write(const TransitionStore& store, const Sequence& sequence) {
  const std::size_t stack = store.layout().frame_stack, count = sequence.end - sequence.begin;
  frames_.resize(count * stack);
  for (std::size_t i = 0; i < count; ++i) {
    const auto frames = std::span(frames_).subspan(i * stack, stack);
    const std::size_t position = sequence.begin + i;
    if (position == sequence.episode.size) {
      store.find_frames(sequence.episode[position - 1], frames.first(stack - 1));
      frames.back() = store.next_obs(sequence.episode[position - 1]);
    } else if (stack > 1) {
      store.find_frames(sequence.episode[position], frames);
    } else {
      frames[0] = store.rows().obs(sequence.episode[position]);
    }
    out_.starts[sequence.row + i] = i == 0;
  }
  store.layout().obs.unpack(frames_, 0, out_.obs, sequence.row * stack);
}

}  // namespace rlctl::buffers
