// What each step does to a few numbers. NumPy's overhead on these would rival the environment's
// time.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "bindings/arrays.h"
#include "bindings/plain_function.h"

namespace rlctl {
namespace {

constexpr int kPlain = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;

bool is_plain(const py::array& array) { return (array.flags() & kPlain) == kPlain; }

// Whether `value` is an ndarray that a copy of bytes turns into one like `model`, apart from the
// sizes of its first `free_axes`.
bool is_like(py::handle value, const py::array& model, py::ssize_t free_axes = 0) {
  if (Py_TYPE(value.ptr()) != Py_TYPE(model.ptr())) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  const py::ssize_t skipped = std::min(free_axes, model.ndim());
  return is_plain(array) && array.dtype().is(model.dtype()) && array.ndim() == model.ndim() &&
         std::equal(array.shape() + skipped, array.shape() + array.ndim(), model.shape() + skipped);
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
    py::array copy =
        new_array(model.dtype(), {model.shape(), static_cast<std::size_t>(model.ndim())});
    std::memcpy(copy.mutable_data(), py::reinterpret_borrow<py::array>(value).data(),
                copy.nbytes());
    return all_finite(copy) ? py::object(copy) : otherwise(value);
  });
}

// Does `target[...] = value`. An array of fewer rows of the same kind fills the first rows.
py::object setter(py::array target) {
  if (!is_plain(target) || target.dtype().kind() == 'O') {
    throw py::value_error("the target must be a contiguous array of numbers");
  }
  return plain_function<1>("set", [=, to = target.mutable_data()](PyObject* const* arguments) {
    const auto array = py::reinterpret_borrow<py::array>(arguments[0]);
    if (is_like(array, target, 1) && array.nbytes() <= target.nbytes()) {
      std::memmove(to, array.data(), array.nbytes());
    } else if (PyObject_SetItem(target.ptr(), Py_Ellipsis, arguments[0]) != 0) {
      throw py::error_already_set();
    }
    return py::none();
  });
}

// Does `target[row] = read(value)`, without the call where the value is like a row and finite.
py::object row_writer(py::array target, const py::function& read) {
  if (!is_plain(target) || !target.ndim() || !target.shape(0)) {
    throw py::value_error("the target must be a contiguous array with rows");
  }
  const py::array model(target[py::make_tuple(0, py::ellipsis())]);
  auto* const rows = static_cast<std::byte*>(target.mutable_data());
  return plain_function<2>("write", [=](PyObject* const* arguments) {
    const py::ssize_t row = PyLong_AsSsize_t(arguments[0]);
    if (row < 0 || row >= target.shape(0)) throw py::index_error("there is no such row");
    const auto array = py::reinterpret_borrow<py::array>(arguments[1]);
    if (is_like(array, model) && all_finite(array)) {
      std::memmove(rows + row * model.nbytes(), array.data(), model.nbytes());
    } else {
      target[py::handle(arguments[0])] = read(py::handle(arguments[1]));
    }
    return py::none();
  });
}

bool is_flag(py::handle value, const py::function& read_flag, const char* name) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (std::strcmp(Py_TYPE(value.ptr())->tp_name, "numpy.bool") == 0) return value.cast<bool>();
  return read_flag(value, name).cast<bool>();
}

// Gives the function that is `Track.record` in Python: it writes what Gymnasium's `step` returned
// into one row of the arrays, and says whether the episode has ended. `unpack`, `read_reward` and
// `read_flag` get what is not plain. `add_figures` gets an info that is a dict with items.
// `read_info` gets every info if `always`, and else one that is no dict or has a mask.
py::object outcome_recorder(const py::function& write_obs,
                            py::array_t<double, py::array::c_style> rewards,
                            py::array_t<bool, py::array::c_style> terminations,
                            py::array_t<bool, py::array::c_style> truncations,
                            py::array_t<double, py::array::c_style> totals,
                            const py::function& unpack, const py::function& read_reward,
                            const py::function& read_flag, const py::function& add_figures,
                            const py::function& read_info, bool always) {
  const py::str mask_key("action_mask");
  const py::ssize_t rows =
      std::min({rewards.size(), totals.size(), terminations.size(), truncations.size()});
  double *const reward_of = rewards.mutable_data(), *const total_of = totals.mutable_data();
  bool *const terminated = terminations.mutable_data(), *const truncated =
                                                            truncations.mutable_data();
  const py::tuple alive = py::make_tuple(rewards, terminations, truncations, totals);
  return plain_function<2>("record", [=, alive = alive](PyObject* const* arguments) {
    const py::ssize_t row = PyLong_AsSsize_t(arguments[0]);
    if (row < 0 || row >= rows) throw py::index_error("there is no such row");
    auto outcome = py::reinterpret_borrow<py::object>(arguments[1]);
    const auto item = [&](int index) { return PyTuple_GET_ITEM(outcome.ptr(), index); };
    const auto is_five = [&] {
      return PyTuple_Check(outcome.ptr()) && PyTuple_GET_SIZE(outcome.ptr()) == 5;
    };
    if (!is_five() || PyDict_Check(item(3))) outcome = unpack(outcome);
    if (!is_five()) throw py::type_error("unpack() must give five values");

    PyObject* const seen[] = {arguments[0], item(0)};
    PyObject* const written = PyObject_Vectorcall(write_obs.ptr(), seen, 2, nullptr);
    if (!written) throw py::error_already_set();
    Py_DECREF(written);
    double reward = PyFloat_Check(item(1)) ? PyFloat_AS_DOUBLE(item(1)) : NAN;
    if (!(std::abs(reward) < 3e38)) reward = read_reward(py::handle(item(1))).cast<double>();
    total_of[row] += reward_of[row] = reward;
    terminated[row] = is_flag(item(2), read_flag, "terminated");
    truncated[row] = is_flag(item(3), read_flag, "truncated");
    const py::bool_ ended(terminated[row] || truncated[row]);

    PyObject* const info = item(4);
    if (PyDict_Check(info) && PyDict_GET_SIZE(info)) {
      PyObject* const given[] = {arguments[0], info};
      PyObject* const added = PyObject_Vectorcall(add_figures.ptr(), given, 2, nullptr);
      if (!added) throw py::error_already_set();
      Py_DECREF(added);
    }
    if (always || !PyDict_Check(info) || PyDict_GetItem(info, mask_key.ptr())) {
      read_info(row, py::handle(info), ended);
    }
    return ended;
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
  module.def("outcome_recorder", &outcome_recorder);
  module.def("row_writer", &row_writer);
}

}  // namespace rlctl
