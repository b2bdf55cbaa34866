// Random choices among a list of actions, for one row or thousands. Each row draws from a NumPy
// generator in its turn, so a batch chooses exactly as its rows would one by one.
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>

#include "bindings/arrays.h"
#include "bindings/plain_function.h"

namespace rlctl {
namespace {

// Gives what `generator.random()` would, and moves the same stream on.
class Uniform {
 public:
  explicit Uniform(const py::object& generator)
      : source_(generator.attr("bit_generator")),
        bits_(static_cast<BitGenerator*>(
            PyCapsule_GetPointer(source_.attr("capsule").ptr(), "BitGenerator"))) {
    if (!bits_) throw py::error_already_set();
  }

  double operator()() const { return bits_->next_double(bits_->state); }

 private:
  struct BitGenerator {  // NumPy's public bitgen_t.
    void* state;
    std::uint64_t (*next_uint64)(void*);
    std::uint32_t (*next_uint32)(void*);
    double (*next_double)(void*);
  };

  py::object source_;
  BitGenerator* bits_;
};

// The index at which the running sum of the weights passes `share` of their total.
template <typename T>
std::int64_t index_at(double share, std::span<const T> weights) {
  const double point = share * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::size_t index = 0;
  for (double sum = 0; index + 1 < weights.size() && !((sum += weights[index]) > point);) ++index;
  return static_cast<std::int64_t>(index);
}

// Gives a function of (rows, weights, chances). It draws an index in proportion to each row's
// weights, and notes the chance that this had in its environment's place.
py::object weighted_chooser(const py::object& generator) {
  return plain_function<3>("choose", [uniform = Uniform(generator)](PyObject* const* arguments) {
    if (!is_array_of<double>(arguments[2])) throw py::type_error("the chances must be float64");
    auto chances = as_array<double>(arguments[2]);
    const Rows rows(arguments[0], chances.size());
    const auto weights = as_array<float>(arguments[1]);
    if (weights.ndim() != 2 || weights.shape(0) != rows.size() || !weights.shape(1)) {
      throw py::value_error("the weights do not fit the rows");
    }
    auto chosen = new_vector<std::int64_t>(rows.size());
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      const std::span row(weights.data(i), static_cast<std::size_t>(weights.shape(1)));
      const std::int64_t index = chosen.mutable_data()[i] = index_at(uniform(), row);
      chances.mutable_data()[rows[i]] = row[index] / std::accumulate(row.begin(), row.end(), 0.0);
    }
    return chosen;
  });
}

// See EpsilonGreedy in Python. `held` has an action and its steps left for each environment.
py::object epsilon_chooser(const py::object& generator, std::int64_t count,
                           Array<std::int64_t> held, std::int64_t longest) {
  if (held.ndim() != 2 || held.shape(1) != 2) throw py::value_error("held must have two columns");
  return plain_function<4>("choose", [=, uniform = Uniform(generator),
                                      holding = held.mutable_data()](PyObject* const* arguments) {
    const double epsilon = PyFloat_AsDouble(arguments[0]);
    if (PyErr_Occurred()) throw py::error_already_set();
    const Rows rows(arguments[1], held.shape(0));
    std::optional<Array<bool>> masks;
    if (arguments[2] != Py_None) masks = as_array<bool>(arguments[2]);
    if (masks && (masks->shape(0) != rows.size() || masks->shape(1) != count)) {
      throw py::value_error("the masks do not fit the rows");
    }
    std::optional<Array<std::int64_t>> greedy;  // Asked for only if some row takes it.
    auto chosen = new_vector<std::int64_t>(rows.size());
    std::int64_t* const actions = chosen.mutable_data();
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      std::int64_t &kept = holding[2 * rows[i]], &left = holding[2 * rows[i] + 1];
      const bool* mask = masks ? masks->data() + i * count : nullptr;
      if (left > 0 && kept >= 0 && kept < count && (!mask || mask[kept])) {
        --left;
        actions[i] = kept;
      } else if (uniform() >= epsilon) {
        if (!greedy) greedy = as_array<std::int64_t>(py::handle(arguments[3])());
        actions[i] = greedy->at(i);
      } else {
        actions[i] = mask ? index_at(uniform(), std::span(mask, static_cast<std::size_t>(count)))
                          : static_cast<std::int64_t>(uniform() * static_cast<double>(count));
        if (longest > 1) {
          kept = actions[i];
          left = std::min(static_cast<std::int64_t>(1 / (1 - uniform())), longest) - 1;
        }
      }
    }
    return chosen;
  });
}

}  // namespace

void bind_choices(py::module_& module) {
  module.def("weighted_chooser", &weighted_chooser);
  module.def("epsilon_chooser", &epsilon_chooser);
}

}  // namespace rlctl
