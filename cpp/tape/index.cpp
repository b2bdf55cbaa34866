#include "tape/index.h"

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

namespace rlctl::tape {
namespace {

using Pointers = std::array<char*, kMaxOperands>;

[[noreturn]] void out_of_bounds(Index index, Index size) {
  throw std::out_of_range("index " + std::to_string(index) +
                          " is out of bounds for a dimension of size " + std::to_string(size));
}

template <int Axes, typename Move>
void walk_row(const IndexPlan& plan, const Pointers& at, Move move) {
  // Copies, since a store through a char* might change the plan for all that the compiler knows.
  const int dim = plan.walk.dims - 1;
  Index steps[kMaxOperands];
  for (int i = 0; i < kMaxOperands; ++i) steps[i] = plan.walk.strides[i][dim];
  const auto sizes = std::to_array(plan.sizes), strides = std::to_array(plan.strides);
  const Pointers start = at;
  const bool from_end = plan.from_end;
  for (Index i = 0, count = plan.walk.shape[dim]; i < count; ++i) {
    char* indexed = start[1] + i * steps[1];
    for (int axis = 0; axis < Axes; ++axis) {
      const Index given = *reinterpret_cast<const Index*>(start[2 + axis] + i * steps[2 + axis]);
      const Index index = from_end && given < 0 ? given + sizes[axis] : given;
      if (index < 0 || index >= sizes[axis]) out_of_bounds(given, sizes[axis]);
      indexed += index * strides[axis];
    }
    move(start[0] + i * steps[0], indexed);
  }
}

template <typename Move>
void walk_from(int dim, const IndexPlan& plan, Pointers at, Move move) {
  const Walk& walk = plan.walk;
  if (dim + 1 == walk.dims) {
    return walk.operands == 3 ? walk_row<1>(plan, at, move) : walk_row<2>(plan, at, move);
  }
  for (Index i = 0; i < walk.shape[dim]; ++i) {
    walk_from(dim + 1, plan, at, move);
    for (int operand = 0; operand < kMaxOperands; ++operand)
      at[operand] += walk.strides[operand][dim];
  }
}

}  // namespace

void run_index(const IndexPlan& plan) {
  const auto run = [&](auto move) { walk_from(0, plan, std::to_array(plan.walk.data), move); };
  const auto copy = [size = plan.item_size](char* to, const char* from) {
    size == sizeof(float) ? std::memcpy(to, from, sizeof(float)) : std::memcpy(to, from, size);
  };
  switch (plan.indexing) {
    case Indexing::gather:
      return run(copy);
    case Indexing::scatter:
      return run([copy](const char* plain, char* indexed) { copy(indexed, plain); });
    case Indexing::scatter_add:
      return run([](const char* plain, char* indexed) {
        *reinterpret_cast<float*>(indexed) += *reinterpret_cast<const float*>(plain);
      });
  }
}

}  // namespace rlctl::tape
