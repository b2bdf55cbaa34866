#include "process/family.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "process/watchdog.h"

namespace rlctl::process {
namespace {

constexpr int kTickMilliseconds = 100, kTicksToEnd = 20;

void end_after_parent(int sentinel, pid_t parent) {
  // Neither sign is enough. A fork server stays when its client dies, and a parent's other children
  // may hold its end of the pipe.
  pollfd pipe{sentinel, POLLIN, 0};
  while (poll(&pipe, 1, kTickMilliseconds) <= 0 && getppid() == parent) continue;
  kill(getpid(), SIGTERM);
  for (int ticks = 0; ticks < kTicksToEnd; ticks = is_excused() ? 0 : ticks + 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(kTickMilliseconds));
  }
  kill_descendants(getpid());
  kill(getpid(), SIGKILL);
}

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const pid_t child = std::atoi(entry->path().filename().c_str());
    std::string line;  // "PID (NAME) STATE PARENT ...", where NAME may hold anything
    if (child <= 0 || !getline(std::ifstream(entry->path() / "stat"), line, '\0')) continue;
    std::istringstream rest(line.substr(line.rfind(')') + 1));
    char state;
    if (pid_t parent; rest >> state >> parent) children.emplace(parent, child);
  }
  return children;
}

}  // namespace

void follow_parent(int sentinel) { std::thread(end_after_parent, sentinel, getppid()).detach(); }

void kill_descendants(pid_t ancestor) {
  auto children = children_by_parent();
  for (std::vector<pid_t> parents{ancestor}; !parents.empty();) {
    const pid_t parent = parents.back();
    parents.pop_back();
    while (const auto child = children.extract(parent)) {
      kill(child.mapped(), SIGKILL);
      parents.push_back(child.mapped());
    }
  }
}

}  // namespace rlctl::process
