// What each step does to a few numbers. NumPy's overhead on these would rival the environment's
// time.
#include <pybind11/numpy.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "bindings/plain_function.h"

namespace rlctl {
namespace {

constexpr int kPlain = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;

bool is_plain(const py::array& array) { return (array.flags() & kPlain) == kPlain; }

// Whether `value` is an ndarray that a copy of bytes turns into one like `model`.
bool is_like(py::handle value, const py::array& model) {
  if (Py_TYPE(value.ptr()) != Py_TYPE(model.ptr())) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  return is_plain(array) && array.dtype().is(model.dtype()) &&
         std::equal(array.shape(), array.shape() + array.ndim(), model.shape(),
                    model.shape() + model.ndim());
}

// A new array of the same type and shape. pybind11's constructor would allocate two vectors.
py::array empty_like(const py::array& model) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, model.dtype().release().ptr(), static_cast<int>(model.ndim()),
      reinterpret_cast<const Py_intptr_t*>(model.shape()), nullptr, nullptr, 0, nullptr);
  if (!made) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(made);
}

template <typename T>
bool all_finite_as(const py::array& array) {
  const auto* values = static_cast<const T*>(array.data());
  int faults = 0;
  for (py::ssize_t i = 0, count = array.size(); i < count; ++i) {
    faults |= !(std::abs(values[i]) <= std::numeric_limits<T>::max());
  }
  return !faults;
}

bool all_finite(const py::array& array) {
  const py::dtype type = array.dtype();
  if (type.kind() != 'f') return true;
  if (is_plain(array) && type.byteorder() == '=') {
    if (type.itemsize() == sizeof(float)) return all_finite_as<float>(array);
    if (type.itemsize() == sizeof(double)) return all_finite_as<double>(array);
  }
  return all_finite_as<double>(py::array_t<double, kPlain | py::array::forcecast>(array));
}

// Copies a value that is like `model` and finite, and hands any other to `otherwise`.
py::object finite_copier(const py::array& model, const py::function& otherwise) {
  return plain_function<1>("copy", [=](PyObject* const* arguments) -> py::object {
    const py::handle value = arguments[0];
    if (!is_like(value, model)) return otherwise(value);
    py::array copy = empty_like(model);
    std::memcpy(copy.mutable_data(), py::reinterpret_borrow<py::array>(value).data(),
                copy.nbytes());
    return all_finite(copy) ? py::object(copy) : otherwise(value);
  });
}

// Does `target[...] = value`, most quickly for a value of its shape less a leading axis of 1.
py::object setter(py::array target) {
  if (!is_plain(target) || target.dtype().kind() == 'O') {
    throw py::value_error("the target must be a contiguous array of numbers");
  }
  const bool one_row = target.ndim() > 0 && target.shape(0) == 1;
  const py::array model = one_row ? py::array(target[py::make_tuple(0, py::ellipsis())]) : target;
  const bool widens = target.dtype().is(py::dtype::of<double>());
  const py::array narrow = widens ? py::array(model.attr("astype")("float32")) : model;
  return plain_function<1>("set", [=, to = target.mutable_data()](PyObject* const* arguments) {
    if (is_like(arguments[0], model)) {
      std::memmove(to, py::reinterpret_borrow<py::array>(arguments[0]).data(), target.nbytes());
    } else if (widens && is_like(arguments[0], narrow)) {
      const auto* from = py::reinterpret_borrow<py::array>(arguments[0]).data();
      std::copy_n(static_cast<const float*>(from), target.size(), static_cast<double*>(to));
    } else if (PyObject_SetItem(target.ptr(), Py_Ellipsis, arguments[0]) != 0) {
      throw py::error_already_set();
    }
    return py::none();
  });
}

// Gives clip(x * radius + middle, low, high), where `bounds` stacks middle, radius, low and high.
// It gives None for anything but a flat float32 array of that size.
py::object scaler(const py::array_t<float, kPlain>& bounds,
                  const py::array_t<float, kPlain>& model) {
  const py::ssize_t size = model.size();
  if (bounds.size() != 4 * size) throw py::value_error("the bounds do not fit the model");
  const py::array flat = py::array_t<float>(size);
  return plain_function<1>("scale", [=](PyObject* const* arguments) -> py::object {
    if (!is_like(arguments[0], flat)) return py::none();
    const auto* x =
        static_cast<const float*>(py::reinterpret_borrow<py::array>(arguments[0]).data());
    const float *middle = bounds.data(), *radius = middle + size;
    const float *low = radius + size, *high = low + size;
    py::array result = empty_like(model);
    auto* out = static_cast<float*>(result.mutable_data());
    for (py::ssize_t i = 0; i < size; ++i) {
      const volatile float product = x[i] * radius[i];  // Rounded apart, as in NumPy and torch.
      out[i] = std::min(std::max(product + middle[i], low[i]), high[i]);
    }
    return result;
  });
}

// NumPy's public bitgen_t.
struct BitGenerator {
  void* state;
  std::uint64_t (*next_uint64)(void*);
  std::uint32_t (*next_uint32)(void*);
  double (*next_double)(void*);
};

// Gives what `generator.random()` would, and moves the same stream on.
py::object uniform_drawer(const py::object& generator) {
  const py::object source = generator.attr("bit_generator");
  auto* bits = static_cast<BitGenerator*>(
      PyCapsule_GetPointer(source.attr("capsule").ptr(), "BitGenerator"));
  if (!bits) throw py::error_already_set();
  return plain_function<0>("draw", [source, bits](PyObject* const*) {
    return py::float_(bits->next_double(bits->state));
  });
}

// Once an object's `__dict__` has been asked for, Python takes over twice as long to get at its
// attributes, for as long as that dict shares its keys with the class. Taking an item out ends the
// sharing. Here no other thread can see that it is gone.
py::object unshare_keys(PyObject* const* arguments) {
  PyObject* dict = arguments[0];
  if (PyDict_CheckExact(dict) && PyDict_GET_SIZE(dict) > 0 &&
      reinterpret_cast<PyDictObject*>(dict)->ma_values) {
    const py::tuple last = py::handle(dict).attr("popitem")();
    py::handle{dict}[last[0]] = last[1];
  }
  return py::none();
}

}  // namespace

void bind_values(py::module_& module) {
  module.attr("unshare_keys") = plain_function<1>(
      "unshare_keys", [](PyObject* const* arguments) { return unshare_keys(arguments); });
  module.attr("all_finite") = plain_function<1>("all_finite", [](PyObject* const* arguments) {
    return py::bool_(all_finite(py::array(py::reinterpret_borrow<py::object>(arguments[0]))));
  });
  module.def("finite_copier", &finite_copier);
  module.def("setter", &setter);
  module.def("scaler", &scaler);
  module.def("uniform_drawer", &uniform_drawer);
}

}  // namespace rlctl
