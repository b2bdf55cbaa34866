#include "process/watchdog.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <string_view>
#include <thread>

namespace rlctl::process {

constexpr double kNever = std::numeric_limits<double>::infinity();

struct Watch {
  double patience = kNever;
  pthread_t main_thread{};
  std::atomic<int> number = 0;
  std::atomic<pid_t> sender = 0;
  std::atomic<double> first = kNever, repeated = kNever;
  std::atomic<bool> is_overdue = false, is_stopped = false;
};

namespace {

// One request may arrive twice. `timeout` signals a process and then its group, and a parent passes
// on what its whole group was sent.
constexpr double kEchoSeconds = 0.05, kRelaySeconds = 1;
constexpr double kSecondsAfterRepeat = 1, kSecondsToAnswer = 0.5, kSecondsToUnwind = 2;

std::atomic<int> excuses = 0;
std::atomic<Watch*> current = nullptr;
std::atomic<void (*)(int)> python_handler = nullptr;
std::atomic<pid_t> watched_process = 0, ignoring_process = 0;

// Safe in a signal's handler, which std::chrono does not promise.
double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void note(Watch& watch, int number, pid_t sender) {
  const double time = now(), echo = sender == watch.sender ? kEchoSeconds : kRelaySeconds;
  // A terminal that closes sends SIGHUP more than once.
  const bool repeats = time > watch.first + echo && number != SIGHUP;
  if (watch.first == kNever) {
    watch.number = number;
    watch.sender = sender;
    watch.first = time;
  } else if (repeats && watch.repeated == kNever) {
    watch.number = number;
    watch.repeated = time;
  }
}

// A child that an environment forks inherits our handlers, and must still end when told to. Python
// cannot see to that: it forgets a signal that comes just after the fork.
void answer_in_child(int number) {
  if (number == SIGINT) return;
  signal(number, SIG_DFL);
  raise(number);
}

void on_ignored_signal(int number) {
  if (getpid() != ignoring_process) answer_in_child(number);
}

void on_signal(int number, siginfo_t* info, void*) {
  if (getpid() != watched_process) return answer_in_child(number);
  if (Watch* watch = current) note(*watch, number, info->si_pid);
  python_handler.load()(number);
}

// Returns false if the watch is stopped first.
template <class Condition>
bool wait_until(const Watch& watch, Condition is_met) {
  do std::this_thread::sleep_for(std::chrono::milliseconds(50));
  while (!watch.is_stopped && !is_met());
  return !watch.is_stopped;
}

bool wait_for(const Watch& watch, double seconds) {
  return wait_until(watch, [end = now() + seconds] { return now() > end; });
}

void keep_watch(const std::shared_ptr<Watch>& watch) {
  double last_excused = 0;
  const auto has_waited = [&](double since, double seconds) {
    return now() > std::max(since, last_excused) + seconds;
  };
  const auto is_late = [&] {
    if (is_excused()) last_excused = now();
    return has_waited(watch->first, watch->patience) ||
           has_waited(watch->repeated, kSecondsAfterRepeat);
  };
  if (!wait_until(*watch, is_late)) return;
  show_stack("rlctl was asked to stop, and is stuck here:\n");
  watch->is_overdue = true;
  pthread_kill(watch->main_thread, watch->number);
  if (!wait_for(*watch, kSecondsToAnswer)) return;
  if (watch->is_overdue || wait_for(*watch, kSecondsToUnwind)) _exit(128 + watch->number);
}

}  // namespace

void show_stack(std::string_view heading) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, heading.data(), heading.size());
  if (handler_of(kShowStack)) raise(kShowStack);
}

void add_excuses(int count) { excuses += count; }

bool is_excused() { return excuses > 0; }

std::uintptr_t handler_of(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return reinterpret_cast<std::uintptr_t>(action.sa_handler);
}

void ignore_here(int number) {
  ignoring_process = getpid();
  signal(number, on_ignored_signal);
}

Watchdog::Watchdog(const std::vector<int>& numbers, double patience)
    : watch_(std::make_shared<Watch>()) {
  watch_->patience = patience;
  for (const int number : numbers) sigaction(number, nullptr, &before_[number]);
}

void Watchdog::start() {
  watched_process = getpid();
  watch_->main_thread = pthread_self();
  outer_ = current.exchange(watch_.get());
  for (const auto& each : before_) {
    struct sigaction action{};
    sigaction(each.first, nullptr, &action);
    python_handler = action.sa_handler;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO;
    sigaction(each.first, &action, nullptr);
  }
  std::thread(keep_watch, watch_).detach();
}

void Watchdog::stop() {
  for (const auto& [number, action] : before_) sigaction(number, &action, nullptr);
  Watch* own = watch_.get();
  current.compare_exchange_strong(own, outer_);
  watch_->is_stopped = true;
}

bool Watchdog::take_overdue() { return watch_->is_overdue.exchange(false); }

}  // namespace rlctl::process
