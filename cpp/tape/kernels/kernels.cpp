// Compiled once for each instruction set. Everything in these headers has internal linkage and
// uses no function from the standard library's headers, so that no copy can stand in for another.
#include "tape/kernels/adam.hpp"
#include "tape/kernels/convert.hpp"
#include "tape/kernels/functions.hpp"
#include "tape/kernels/layer_norm.hpp"
#include "tape/kernels/map.hpp"
#include "tape/kernels/matmul.hpp"
#include "tape/kernels/reduce.hpp"

namespace rlctl::tape {

const Kernels RLCTL_KERNELS = {find_function, find_conversion,    map, copy, matmul, reduce, adam,
                               layer_norm,    layer_norm_backward};

}  // namespace rlctl::tape
