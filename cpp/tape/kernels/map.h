// Applies an elementwise function to operands of any layout and type. Those that are not
// contiguous values of the computed type pass through a staging area that stays in cache.
#pragma once

#include "tape/kernels/vector.h"

namespace rlctl::tape {
namespace {

constexpr Index kStageItems = 1024;

template <typename Visit>
RLCTL_INLINE void for_each_block(const Walk& walk, Visit visit) {
  const int outer = walk.dims - 2;
  Block blocks[kMaxOperands] = {};
  for (int i = 0; i < walk.operands; ++i) {
    blocks[i] = {walk.data[i], walk.strides[i][outer], walk.strides[i][outer + 1]};
  }
  Index position[kMaxDims] = {};
  for (int dim = 0; dim >= 0;) {
    visit(blocks, walk.shape[outer], walk.shape[outer + 1]);
    for (dim = outer - 1; dim >= 0; --dim) {
      const bool wraps = ++position[dim] == walk.shape[dim];
      const Index moves = wraps ? 1 - walk.shape[dim] : 1;
      for (int i = 0; i < walk.operands; ++i) blocks[i].data += moves * walk.strides[i][dim];
      if (!wraps) break;
      position[dim] = 0;
    }
  }
}

void copy(const CopyPlan& plan) {
  for_each_block(plan.walk, [&](const Block* blocks, Index rows, Index columns) {
    plan.convert(blocks[0], blocks[1], rows, columns);
  });
}

// Maps the part of a block that starts at (row, column) and fits the staging area.
RLCTL_INLINE void map_part(const MapPlan& plan, const Block* blocks, Index row, Index column,
                           Index rows, Index columns) {
  alignas(64) char stages[kMaxOperands][kStageItems * sizeof(Index)];
  const Index size = plan.item_size;
  void* pointers[kMaxOperands] = {};
  Index steps[kMaxOperands];
  Block out{};
  for (int i = 0; i < plan.walk.operands; ++i) {
    Block part = blocks[i];
    part.data += row * part.row_stride + column * part.column_stride;
    if (i == 0) out = part;
    steps[i] = 1;
    pointers[i] = stages[i];
    if (plan.native[i] && part.column_stride == size &&
        (rows == 1 || part.row_stride == columns * size)) {
      pointers[i] = part.data;
    } else if (i > 0 && part.column_stride == 0 && (rows == 1 || part.row_stride == 0)) {
      steps[i] = 0;
      plan.convert[i]({stages[i], 0, size}, part, 1, kLanes);
    } else if (i > 0) {
      plan.convert[i]({stages[i], columns * size, size}, part, rows, columns);
    }
  }
  plan.loop(pointers[0], pointers + 1, steps + 1, rows * columns);
  if (pointers[0] == stages[0])
    plan.convert[0](out, {stages[0], columns * size, size}, rows, columns);
}

void map(const MapPlan& plan) {
  for_each_block(plan.walk, [&](const Block* blocks, Index rows, Index columns) {
    // A long row is mapped alone, which spares its operands the staging.
    const Index together = rows == 1 || columns >= 128 ? 1 : kStageItems / columns;
    for (Index row = 0; row < rows; row += together) {
      for (Index column = 0; column < columns; column += kStageItems) {
        map_part(plan, blocks, row, column, smaller(together, rows - row),
                 smaller(kStageItems, columns - column));
      }
    }
  });
}

}  // namespace
}  // namespace rlctl::tape
