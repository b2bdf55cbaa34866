// Keeps a worker, and what it has started, from outliving the process that it works for.
#pragma once

#include <sys/types.h>

namespace rlctl::process {

// Once the parent is gone, this process gets SIGTERM. Two seconds later, unless it is excused, it
// is killed with its descendants. `sentinel` is a pipe whose other end the parent holds.
void follow_parent(int sentinel);

// They are found in /proc, so on Linux only.
void kill_descendants(pid_t ancestor);

}  // namespace rlctl::process
