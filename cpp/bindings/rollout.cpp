// Filling a rollout's columns, its advantages, and its minibatches. See memories/_rollout.py.
#include "buffers/rollout.h"

#include <cstring>
#include <vector>

#include "bindings/arrays.h"
#include "bindings/plain_function.h"
#include "bindings/table.h"

namespace rlctl {
namespace {

template <typename T>
std::span<const T> items_of(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <typename T>
std::span<T> room_of(Array<T>& array) {
  return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

std::vector<Table> tables_of(const std::vector<py::array>& columns) {
  std::vector<Table> tables;
  for (const py::array& column : columns) tables.emplace_back(column, 1);
  return tables;
}

// Gives a function of (first, count, a value for each column) that writes so many rows from there.
py::object column_writer(const std::vector<py::array>& columns) {
  return plain_function<3>("write", [tables = tables_of(columns)](PyObject* const* arguments) {
    const auto first = py::handle(arguments[0]).cast<py::ssize_t>();
    const auto count = py::handle(arguments[1]).cast<py::ssize_t>();
    const auto values = py::reinterpret_borrow<py::sequence>(arguments[2]);
    for (std::size_t column = 0; column < tables.size(); ++column) {
      const Table& table = tables[column];
      if (first < 0 || count < 0 || count > table.array().shape(0) - first) {
        throw py::index_error("the columns are full");
      }
      const py::array cells = table.cells_of(py::object(values[column]), count);
      std::memcpy(table.cell(first), cells.data(), count * table.cell_bytes());
    }
    return py::none();
  });
}

// Gives a function of (places, first) that fills each target with its source's rows at the places
// from `first` on. After the last place comes the first again.
py::object column_gatherer(const std::vector<py::array>& sources,
                           const std::vector<py::array>& targets) {
  const auto from = tables_of(sources), to = tables_of(targets);
  if (from.size() != to.size()) throw py::value_error("each source needs a target");
  py::ssize_t shortest = PY_SSIZE_T_MAX;
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].cell_bytes() != to[i].cell_bytes()) throw py::value_error("the rows differ");
    shortest = std::min(shortest, from[i].array().shape(0));
  }
  return plain_function<2>("gather", [=](PyObject* const* arguments) {
    const auto given = as_array<std::int64_t>(arguments[0]);
    const auto places = items_of(given);
    const auto first = py::handle(arguments[1]).cast<std::size_t>();
    if (first >= places.size()) throw py::index_error("there is no such place");
    for (std::size_t column = 0; column < from.size(); ++column) {
      const py::ssize_t bytes = to[column].cell_bytes(), count = to[column].array().shape(0);
      std::size_t at = first;
      for (py::ssize_t i = 0; i < count; ++i, at = at + 1 < places.size() ? at + 1 : 0) {
        if (places[at] < 0 || places[at] >= shortest) throw py::index_error("there is no such row");
        std::byte* const target = to[column].cell(i);
        const std::byte* const source = from[column].cell(places[at]);
        bytes == 4 ? std::memcpy(target, source, 4) : std::memcpy(target, source, bytes);
      }
    }
    return py::none();
  });
}

}  // namespace

void bind_rollout(py::module_& module) {
  module.def("column_writer", &column_writer);
  module.def("column_gatherer", &column_gatherer);
  module.def("successors", [](const Array<std::int64_t>& streams, const Array<bool>& ended) {
    auto found = new_vector<std::int64_t>(streams.size());
    buffers::find_successors(items_of(streams), items_of(ended), room_of(found));
    return found;
  });
  module.def("advantages", [](const Array<double>& rewards, const Array<double>& values,
                              const Array<double>& next_values,
                              const Array<std::int64_t>& successors, double gamma, double lambda) {
    auto found = new_vector<double>(rewards.size());
    buffers::estimate_advantages(items_of(rewards), items_of(values), items_of(next_values),
                                 items_of(successors), gamma, lambda, room_of(found));
    return found;
  });
  module.def("shuffled", [](py::ssize_t count, std::uint64_t seed) {
    auto places = new_vector<std::int64_t>(count);
    buffers::shuffle_places(seed, room_of(places));
    return places;
  });
}

}  // namespace rlctl
