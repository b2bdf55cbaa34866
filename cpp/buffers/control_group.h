// What this process may use: the least that its control group and that group's ancestors allow.
// Containers, Slurm and systemd all set their limits there. `root` is for tests.
#pragma once

#include <filesystem>

namespace rlctl::buffers {

// In bytes, and no more than the machine has.
double memory_limit(const std::filesystem::path& root = "/");

// In cores' worth of processor time, or infinity.
double processor_limit(const std::filesystem::path& root = "/");

}  // namespace rlctl::buffers
