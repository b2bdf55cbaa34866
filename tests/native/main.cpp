#include <cstdint>
#include <cstdio>
#include <cstdlib>

void test_numbers();
void test_recurrence();
void test_replay();
void test_rollout();
void fuzz_files(std::size_t rounds, std::uint64_t seed);

int main(int count, char** arguments) {
  test_numbers();
  test_recurrence();
  test_replay();
  test_rollout();
  fuzz_files(count > 1 ? std::atoll(arguments[1]) : 15000,
             count > 2 ? std::atoll(arguments[2]) : 0);
  std::puts("The native tests passed.");
}
