// Shares a large step among threads.
#pragma once

#include <vector>

#include "tape/plans.h"
#include "tape/steps.h"

namespace rlctl::tape {

// At most `threads` plans that together do the same, each large enough to pay for its thread.
std::vector<MatmulPlan> split(const MatmulPlan& plan, int threads);
std::vector<AdamPlan> split(const AdamPlan& plan, int threads);

// A step that runs the parts at once. They must not throw, and one such step runs at a time.
Step together(std::vector<Step> parts);

}  // namespace rlctl::tape
