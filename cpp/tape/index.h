// Reading and writing through arrays of indices. Every index is checked against its axis.
#pragma once

#include "tape/plans.h"

namespace rlctl::tape {

enum class Indexing { gather, scatter, scatter_add };

struct IndexPlan {
  Walk walk;  // the plain side, the indexed side at index 0, then the arrays of indices
  Indexing indexing;
  Index item_size;
  bool from_end;
  Index sizes[2], strides[2];  // of the indexed axes
};

// Throws std::out_of_range.
void run_index(const IndexPlan& plan);

}  // namespace rlctl::tape
