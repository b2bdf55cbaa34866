#include <pybind11/numpy.h>

#include <algorithm>
#include <cmath>

namespace py = pybind11;

namespace rlctl {
namespace {

template <typename T>
bool all_finite_as(const py::array& array) {
  const auto* first = static_cast<const T*>(array.data());
  return std::all_of(first, first + array.size(), [](T value) { return std::isfinite(value); });
}

// Runs on every observation, where numpy.isfinite(array).all() would cost a fifth of a step.
bool all_finite(const py::array& array) {
  const py::dtype type = array.dtype();
  if (type.kind() != 'f') return true;
  constexpr int plain = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if ((array.flags() & plain) == plain && type.byteorder() == '=') {
    if (type.itemsize() == sizeof(float)) return all_finite_as<float>(array);
    if (type.itemsize() == sizeof(double)) return all_finite_as<double>(array);
  }
  return all_finite_as<double>(py::array_t<double, plain | py::array::forcecast>(array));
}

}  // namespace

void bind_finite(py::module_& module) { module.def("all_finite", &all_finite, py::arg("array")); }

}  // namespace rlctl
