#include "tape/index.hpp"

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

template <typename Move>
void walk_from(int dim, const IndexPlan& plan, Pointers at, Move move) {
  const Walk& walk = plan.walk;
  for (Index i = 0; i < walk.shape[dim]; ++i) {
    if (dim + 1 < walk.dims) {
      walk_from(dim + 1, plan, at, move);
    } else {
      char* indexed = at[1];
      for (int axis = 0; axis + 2 < walk.operands; ++axis) {
        const Index given = *reinterpret_cast<const Index*>(at[2 + axis]), size = plan.sizes[axis];
        const Index index = plan.from_end && given < 0 ? given + size : given;
        if (index < 0 || index >= size) out_of_bounds(given, size);
        indexed += index * plan.strides[axis];
      }
      move(at[0], indexed);
    }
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
