#include "buffers/control_group.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace rlctl::buffers {
namespace {

using Path = std::filesystem::path;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// Lines are "ID:CONTROLLERS:GROUP". Version 2 of control groups names no controllers, and version 1
// has a tree for each. A container may see only the top of a tree, which then is its own group.
std::vector<Path> group_folders(const Path& root, const std::string& controller) {
  const Path unified = root / "sys/fs/cgroup";
  std::vector<Path> folders{unified, unified / controller};
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, group;
       getline(file, id, ':') && getline(file, names, ':') && getline(file, group);) {
    const bool is_named = (',' + names + ',').find(',' + controller + ',') != std::string::npos;
    if (!is_named && !names.empty()) continue;
    Path folder = is_named ? unified / controller : unified;
    for (const Path& part : Path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

// The number at `place` in a file. "max", -1 and a missing file all give 0.
double number_in(const Path& path, int place = 0) {
  std::ifstream file(path);
  double number = 0;
  for (int each = 0; each <= place; ++each) file >> number;
  return file ? std::max(number, 0.0) : 0;
}

void lower(double& limit, double amount, double unit = 1) {
  if (amount > 0 && unit > 0) limit = std::min(limit, amount / unit);
}

}  // namespace

double memory_limit(const Path& root) {
  double limit = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const Path& folder : group_folders(root, "memory")) {
    lower(limit, number_in(folder / "memory.max"));
    lower(limit, number_in(folder / "memory.limit_in_bytes"));
  }
  return limit;
}

double processor_limit(const Path& root) {
  double limit = kUnlimited;
  for (const Path& folder : group_folders(root, "cpu")) {
    lower(limit, number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
    lower(limit, number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  }
  return limit;
}

}  // namespace rlctl::buffers
