// Random work for a replay buffer, with every array exactly as long as it must be.
#pragma once

#include <string>
#include <vector>

#include "buffers/replay.h"
#include "check.h"

namespace rlctl::buffers {

template <typename Buffer>
std::string file_of(const Buffer& buffer) {
  std::string bytes;
  Writer file([&](std::span<const std::byte> part) {
    bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  });
  buffer.save(file);
  file.finish();
  return bytes;
}

template <typename Buffer>
void load_from(const std::string& bytes, Buffer& buffer) {
  Reader file = memory_reader(std::as_bytes(std::span(bytes)));
  buffer.load(file);
  file.finish();
}

// An observation is a counter, three more bytes and a goal. The action and the extra repeat the
// counter.
inline ReplayOptions random_options(Random& random) {
  ReplayOptions options;
  options.layout = {{1, 3, 1}, {1}, {1}, {}, 1 + random.below(3), 1 + random.below(4)};
  if (random.below(4) > 0) options.layout.capacity = 1 + random.below(20);
  if (random.below(2) > 0) options.alpha = 0.6;
  options.n_step = 1 + random.below(4);
  options.seed = random.bits();
  return options;
}

class Exercise {
 public:
  Exercise(const ReplayOptions& options, bool check_contents)
      : options_(options), check_contents_(check_contents), counters_(options.layout.streams) {}

  void step(Replay& replay, Random& random) {
    const std::size_t choice = random.below(20), stream = random.below(counters_.size());
    if (choice < 14) {
      add(replay, random, stream);
    } else if (choice == 14) {
      const std::size_t before = replay.size(), discarded = replay.discard_unfinished(stream);
      CHECK(replay.size() == before - discarded);
    } else if (replay.size() > 0) {
      sample(replay, random, choice == 15 ? 1 + random.below(4) : 0);
    }
  }

 private:
  void add(Replay& replay, Random& random, std::size_t stream) {
    std::uint8_t& counter = counters_[stream];
    if (random.below(15) == 0) counter += 9;
    const std::vector obs(5, std::byte{counter}), action(2, std::byte{counter});
    const std::vector next_obs(5, std::byte{++counter});
    const Transition transition{obs.data(), action.data(),         next_obs.data(),
                                1,          random.below(15) == 0, random.below(15) == 0};
    replay.add(stream, {&transition, 1});
  }

  void sample(Replay& replay, Random& random, std::size_t length) const {
    Draw draw{1 + random.below(40), static_cast<Draw::By>(random.below(options_.alpha ? 3 : 2)),
              random.below(2) == 0, 0.4};
    const std::size_t rows = draw.count * std::max<std::size_t>(length, 1);
    const std::size_t stack = options_.layout.frame_stack;
    std::vector<std::vector<std::byte>> memory;
    const auto array = [&](std::size_t bytes) { return memory.emplace_back(bytes).data(); };
    std::byte* const obs[] = {array(rows * stack), array(rows * stack * 3), array(rows * stack)};
    std::byte* const next_obs[] = {array(rows * stack), array(rows * stack * 3),
                                   array(rows * stack)};
    std::byte *const action = array(rows), *const next_action = array(rows),
                     *const extra = array(rows);
    std::vector<float> reward(rows), discount(rows), weight(draw.count);
    std::vector<std::int64_t> ids(rows), steps(rows);
    auto* const flags = reinterpret_cast<bool*>(array(rows));

    BatchArrays out{obs,
                    {&action, 1},
                    next_obs,
                    {&extra, 1},
                    reward.data(),
                    discount.data(),
                    weight.data(),
                    ids.data(),
                    nullptr,
                    nullptr,
                    {},
                    flags};
    if (length > 0) return replay.sample_sequences(draw, length, out);
    out.steps = steps.data();
    out.has_next_action = flags;
    out.next_action = {&next_action, 1};

    const std::size_t most = Hindsight::most_questions(rows, options_.n_step);
    std::byte *const achieved = array(most), *const desired = array(most),
                     *const info = array(most);
    Hindsight hindsight({static_cast<Hindsight::Strategy>(random.below(3)), random.unit(),
                         random.below(2) == 0, random.below(2) == 0, 0, 2, 1},
                        options_.layout.obs, {{&achieved, 1}, {&desired, 1}, {&info, 1}});
    const std::size_t longest = 1 + random.below(6),
                      room = longest + options_.n_step + random.below(20);
    std::byte* const earlier[] = {array(room * stack), array(room * stack * 3),
                                  array(room * stack)};
    std::vector<std::int64_t> place(rows), next_place(rows);
    Histories histories(longest, {room, earlier, reinterpret_cast<bool*>(array(room)), place.data(),
                                  next_place.data()});
    if (random.below(2) == 0) draw.hindsight = &hindsight;
    if (random.below(2) == 0) draw.histories = &histories;
    replay.sample(draw, out);
    const std::size_t asked = hindsight.questions();
    hindsight.settle(std::vector(asked, -1.0), {reinterpret_cast<bool*>(array(asked)), asked}, 0.9,
                     out);

    for (std::size_t row = 0; row < rows; ++row) {
      CHECK(weight[row] >= 0 && weight[row] <= 1);
      if (!check_contents_) continue;
      const std::size_t newest = row * stack + stack - 1;
      const std::byte first = obs[0][newest], last = next_obs[0][newest];
      CHECK(action[row] == first && extra[row] == first && obs[1][3 * newest + 2] == first);
      CHECK(last == static_cast<std::byte>(static_cast<int>(first) + steps[row]));
      CHECK(!flags[row] || next_action[row] == last);
      CHECK(obs[2][newest] == first || obs[2][newest] == next_obs[2][newest]);
      if (!draw.histories) continue;
      CHECK(earlier[0][place[row] * stack + stack - 1] == first);
      CHECK(earlier[0][next_place[row] * stack + stack - 1] == last);
    }
    if (!options_.alpha) return;
    std::vector<double> priorities(rows);
    for (double& priority : priorities) priority = random.unit() * 3;
    replay.update_priorities(ids, priorities);
  }

  ReplayOptions options_;
  bool check_contents_;
  std::vector<std::uint8_t> counters_;
};

}  // namespace rlctl::buffers
