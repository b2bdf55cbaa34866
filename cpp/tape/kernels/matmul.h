// Chooses between the two matrix products, by what the left side holds at this call.
#pragma once

#include "tape/kernels/dense_product.h"
#include "tape/kernels/sparse_product.h"

namespace rlctl::tape {
namespace {

void matmul(const MatmulPlan& plan) {
  const Index done = is_sparse(plan) ? multiply_sparsely(plan) : 0;
  if (done == plan.n) return;
  MatmulPlan rest = plan;
  rest.n -= done;
  rest.out += done;
  rest.b.data += done * plan.b.column_stride;
  if (rest.bias) rest.bias += done;
  if (rest.gate) rest.gate += done;
  multiply_densely(rest);
}

}  // namespace
}  // namespace rlctl::tape
