// Damages files, mostly with the checksums made right again so that the damage reaches the parsers.
// Each must be refused, or give a buffer that is safe to use.
#include <cmath>

#include "buffers/episode_set.h"
#include "buffers/frame_stack.h"
#include "buffers/weighted_set.h"
#include "exercise.h"

using namespace rlctl::buffers;

namespace {

struct Contents {
  std::string bytes;
  void save(Writer& file) const { file.write(bytes.data(), bytes.size()); }
};

// Of a file with one block: after the signature, version and length; before the checksum and end.
Contents contents_of(const std::string& file) { return {file.substr(16, file.size() - 36)}; }

void damage(std::string& bytes, Random& random) {
  const std::size_t at = random.below(bytes.size()), length = 1 + random.below(24);
  const std::uint64_t edges[] = {0,          1,          2,          ~0ull,
                                 1ull << 31, 1ull << 62, 1ull << 63, 0x7FFull << 52};
  if (bytes.empty()) return;
  switch (random.below(8)) {
    case 0:
      bytes.erase(at, length);
      break;
    case 1:
      bytes.insert(at, bytes.substr(random.below(bytes.size()), length));
      break;
    case 2:
      bytes.resize(at);
      break;
    case 3:
      std::memcpy(&bytes[at], &edges[random.below(std::size(edges))],
                  std::min<std::size_t>(8, bytes.size() - at));
      break;
    case 4:
      bytes[at] = static_cast<char>(random.below(8));
      break;
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << random.below(8));
  }
}

// Returns how many of the damaged files were accepted.
template <typename Make, typename Use>
std::size_t fuzz(std::size_t rounds, Random& random, Make make, Use use) {
  auto original = make();
  for (std::size_t uses = random.below(8); uses > 0; --uses) use(original);
  const std::string file = file_of(original);
  CHECK(file_of(contents_of(file)) == file);

  std::size_t accepted = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    const bool resealed = random.below(8) > 0;
    std::string bytes = resealed ? contents_of(file).bytes : file;
    for (std::size_t times = 1 + random.below(3); times > 0; --times) damage(bytes, random);
    auto loaded = make();
    try {
      load_from(resealed ? file_of(Contents{bytes}) : bytes, loaded);
    } catch (const BadFile&) {
      continue;
    }
    CHECK(resealed || bytes == file);
    use(loaded);
    auto again = make();
    load_from(file_of(loaded), again);
    ++accepted;
  }
  return accepted;
}

std::size_t fuzz_replay(std::size_t rounds, Random& random) {
  const ReplayOptions options = random_options(random);
  Exercise work(options, false);
  const auto use = [&](Replay& replay) {
    for (int step = 0; step < 16; ++step) work.step(replay, random);
  };
  return fuzz(rounds, random, [&] { return Replay(options); }, use);
}

std::size_t fuzz_episodes(std::size_t rounds, Random& random) {
  const EpisodeOptions options{{3}, {1}, 1 + random.below(5), random.below(2) == 0, 2, 0};
  const auto use = [&](EpisodeSet& set) {
    const std::vector rewards(1 + random.below(4), random.unit());
    set.add(std::make_unique<std::byte[]>(rewards.size() * set.stride()), rewards);
    constexpr std::size_t count = 70;
    std::byte obs[count * 2 * 3], action[count];
    std::byte* const arrays[] = {obs, action};
    std::int64_t horizon[count];
    float to_go[count];
    set.sample(count, static_cast<EpisodeSet::By>(random.below(3)), 0.5,
               {{arrays, 1}, {arrays + 1, 1}, horizon, to_go});
    CHECK(set.best(9).size() == set.size() && horizon[count - 1] > 0);
  };
  return fuzz(rounds, random, [&] { return EpisodeSet(options); }, use);
}

std::size_t fuzz_tree(std::size_t rounds, Random& random) {
  const std::size_t size = 1 + random.below(70);
  const auto use = [&](WeightedSet& set) {
    set.set(std::vector{static_cast<std::int64_t>(random.below(size))}, std::vector{1.0});
    for (const std::uint32_t index : set.sample(9, true)) CHECK(index < size);
    CHECK(std::isfinite(set.total()));
  };
  return fuzz(rounds, random, [&] { return WeightedSet(size, 0); }, use);
}

std::size_t fuzz_frame_stack(std::size_t rounds, Random& random) {
  const auto use = [](FrameStack& stack) {
    std::byte frame[2] = {std::byte{1}, std::byte{2}}, frames[6];
    std::byte* const out = frames;
    stack.reset(frame);
    stack.push(frame);
    stack.copy_to({&out, 1});
    CHECK(frames[5] == frame[1]);
  };
  return fuzz(rounds, random, [] { return FrameStack({2}, 3); }, use);
}

}  // namespace

void fuzz_files(std::size_t rounds, std::uint64_t seed) {
  Random random(seed);
  std::size_t tried = 0, accepted = 0;
  for (; tried < rounds; tried += 100) {
    accepted += fuzz_replay(70, random);
    accepted += fuzz_episodes(20, random);
    accepted += fuzz_tree(7, random);
    accepted += fuzz_frame_stack(3, random);
  }
  std::printf("%zu of %zu damaged files were refused; the rest were safe to use.\n",
              tried - accepted, tried);
  CHECK(accepted > 0 && accepted < tried);
}
