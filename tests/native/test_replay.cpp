#include "exercise.h"

using namespace rlctl::buffers;

// Random work must keep transitions whole, and a loaded copy must stay equal to the original.
void test_replay() {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const ReplayOptions options = random_options(random);
    Replay replay(options), copy(options);
    Exercise work(options, true);
    for (std::size_t steps = random.below(200); steps > 0; --steps) work.step(replay, random);
    load_from(file_of(replay), copy);

    Exercise same_work = work;
    Random same_random = random;
    for (int step = 0; step < 100; ++step) {
      work.step(replay, random);
      same_work.step(copy, same_random);
    }
    CHECK(file_of(replay) == file_of(copy));
  }
}
