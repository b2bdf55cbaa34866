// What each step does to a table with a row for each environment. One call serves one row or
// thousands, where the several NumPy calls for one row would take longer than its environment.
#include <algorithm>
#include <cstring>
#include <vector>

#include "bindings/arrays.h"
#include "bindings/plain_function.h"
#include "bindings/table.h"

namespace rlctl {
namespace {

// For stacks of (environments, frames, ...). Gives a function of (rows, obs, first) that pushes
// each row's observation, fills the stacks of those in `first` with it, and gives the rows' stacks.
py::object frame_pusher(const py::array& stacks) {
  return plain_function<3>("push", [table = Table(stacks, 2)](PyObject* const* arguments) {
    const py::array& all = table.array();
    const py::ssize_t frames = all.shape(1), bytes = table.cell_bytes();
    const Rows rows(arguments[0], all.shape(0));
    const py::array obs = table.cells_of(arguments[1], rows.size());
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      std::byte* const stack = table.cell(rows[i] * frames);
      std::memmove(stack, stack + bytes, (frames - 1) * bytes);
      std::memcpy(stack + (frames - 1) * bytes, static_cast<const char*>(obs.data()) + i * bytes,
                  bytes);
    }
    for (const py::handle first : py::reinterpret_borrow<py::iterable>(arguments[2])) {
      const auto row = first.cast<py::ssize_t>();
      if (row < 0 || row >= all.shape(0)) throw py::index_error("there is no such row");
      for (py::ssize_t frame = 0; frame + 1 < frames; ++frame) {
        std::memcpy(table.cell(row * frames + frame), table.cell((row + 1) * frames - 1), bytes);
      }
    }
    std::vector<py::ssize_t> shape(all.shape(), all.shape() + all.ndim());
    shape[0] = rows.size();
    py::array result = new_array(all.dtype(), shape);
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      std::memcpy(static_cast<char*>(result.mutable_data()) + i * frames * bytes,
                  table.cell(rows[i] * frames), frames * bytes);
    }
    return result;
  });
}

// For columns of (environments, room, ...). Gives a function of (rows, a value for each column)
// that puts each row's values after the `lengths` that are there, and counts them.
py::object row_appender(const std::vector<py::array>& columns, Array<std::int64_t> lengths) {
  std::vector<Table> tables;
  for (const py::array& column : columns) {
    tables.emplace_back(column, 2);
    if (column.shape(0) != lengths.size()) throw py::value_error("the lengths do not fit");
  }
  return plain_function<2>(
      "append", [=, used = lengths.mutable_data()](PyObject* const* arguments) {
        const Rows rows(arguments[0], lengths.size());
        const auto values = py::reinterpret_borrow<py::sequence>(arguments[1]);
        for (std::size_t column = 0; column < tables.size(); ++column) {
          const Table& table = tables[column];
          const py::array cells = table.cells_of(py::object(values[column]), rows.size());
          const py::ssize_t room = table.array().shape(1), bytes = table.cell_bytes();
          for (py::ssize_t i = 0; i < rows.size(); ++i) {
            if (used[rows[i]] < 0 || used[rows[i]] >= room) throw py::index_error("a row is full");
            std::memcpy(table.cell(rows[i] * room + used[rows[i]]),
                        static_cast<const char*>(cells.data()) + i * bytes, bytes);
          }
        }
        for (py::ssize_t i = 0; i < rows.size(); ++i) ++used[rows[i]];
        return py::none();
      });
}

// Gives a function of no arguments that copies each source into its target.
py::object array_copier(const std::vector<py::array>& sources,
                        const std::vector<py::array>& targets) {
  std::vector<std::pair<Table, Table>> pairs;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto& [from, to] = pairs.emplace_back(Table(sources[i], 0), Table(targets.at(i), 0));
    if (from.cell_bytes() != to.cell_bytes()) throw py::value_error("the arrays differ in size");
  }
  return plain_function<0>("copy", [pairs](PyObject* const*) {
    for (const auto& [from, to] : pairs) std::memmove(to.cell(0), from.cell(0), to.cell_bytes());
    return py::none();
  });
}

// For a table of doubles. Gives a function of (values, row) that copies them into `width` columns
// from `column` on, from that row down.
py::object block_writer(Array<double> table, py::ssize_t column, py::ssize_t width) {
  if (table.ndim() != 2 || column < 0 || width < 0 || column + width > table.shape(1)) {
    throw py::value_error("the columns are not in the table");
  }
  return plain_function<2>("write", [=, cells = table.mutable_data()](PyObject* const* arguments) {
    const auto write = [&](const auto& values) {
      const py::ssize_t first = PyLong_AsSsize_t(arguments[1]), count = values.shape(0);
      if (first < 0 || first + count > table.shape(0) || values.size() != count * width) {
        throw py::value_error("the values do not fit the table");
      }
      for (py::ssize_t i = 0; i < count; ++i) {
        std::copy_n(values.data() + i * width, width,
                    cells + (first + i) * table.shape(1) + column);
      }
    };
    is_array_of<float>(arguments[0]) ? write(as_array<float>(arguments[0]))
                                     : write(as_array<double>(arguments[0]));
    return py::none();
  });
}

// For a desired return and a horizon in each row. Gives a function of rows that gives the two, and
// one of (rows, rewards) that takes a step off them. The horizon stays at 1 or more.
py::tuple command_keeper(Array<double> commands) {
  double* const values = commands.mutable_data();
  const auto read = [=](PyObject* const* arguments) {
    const Rows rows(arguments[0], commands.size() / 2);
    auto desired = new_vector<float>(rows.size()), horizon = new_vector<float>(rows.size());
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      desired.mutable_data()[i] = static_cast<float>(values[2 * rows[i]]);
      horizon.mutable_data()[i] = static_cast<float>(values[2 * rows[i] + 1]);
    }
    return py::make_tuple(desired, horizon);
  };
  const auto advance = [=](PyObject* const* arguments) {
    const Rows rows(arguments[0], commands.size() / 2);
    const auto rewards = as_array<double>(arguments[1]);
    for (py::ssize_t i = 0; i < rows.size(); ++i) {
      values[2 * rows[i]] -= rewards.at(i);
      values[2 * rows[i] + 1] = std::max(values[2 * rows[i] + 1] - 1, 1.0);
    }
    return py::none();
  };
  return py::make_tuple(plain_function<1>("read", read), plain_function<2>("advance", advance));
}

// `bounds` has the middle, radius, low and high of each number. The result has a row of `shape`
// for each action, with clip(action * radius + middle, low, high).
template <typename T>
py::object scaled(py::handle given, py::handle given_bounds, py::handle shape) {
  const auto actions = as_array<T>(given), bounds = as_array<T>(given_bounds);
  const py::ssize_t size = bounds.size() / 4, axes = PyTuple_Size(shape.ptr());
  py::ssize_t sizes[65] = {size ? actions.size() / size : 0};
  if (axes < 0 || axes > 64) throw py::value_error("the shape must be a tuple");
  for (py::ssize_t axis = 0; axis < axes; ++axis) {
    sizes[axis + 1] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape.ptr(), axis));
  }
  py::array result = new_array(bounds.dtype(), std::span(sizes).first(axes + 1));
  if (result.size() != actions.size()) throw py::value_error("an action has the wrong size");
  const T *middle = bounds.data(), *radius = middle + size, *low = radius + size,
          *high = low + size;
  T* const out = static_cast<T*>(result.mutable_data());
  for (py::ssize_t at = 0, i = 0, end = actions.size(); at < end;
       ++at, i = i + 1 < size ? i + 1 : 0) {
    const volatile T product = actions.data()[at] * radius[i];  // Rounded apart, as in torch.
    out[at] = std::min(std::max(product + middle[i], low[i]), high[i]);
  }
  return result;
}

// clip(actions + factor * noise, -limit, limit)
py::object perturbed(PyObject* const* arguments) {
  const auto actions = as_array<float>(arguments[0]), noise = as_array<float>(arguments[1]);
  const auto factor = py::handle(arguments[2]).cast<float>();
  const auto limit = py::handle(arguments[3]).cast<float>();
  if (noise.size() != actions.size()) throw py::value_error("the noise does not fit the actions");
  py::array result =
      new_array(noise.dtype(), {noise.shape(), static_cast<std::size_t>(noise.ndim())});
  auto* const out = static_cast<float*>(result.mutable_data());
  for (py::ssize_t i = 0, end = noise.size(); i < end; ++i) {
    const volatile float product = factor * noise.data()[i];
    out[i] = std::min(std::max(actions.data()[i] + product, -limit), limit);
  }
  return result;
}

}  // namespace

void bind_rows(py::module_& module) {
  module.def("frame_pusher", &frame_pusher);
  module.def("row_appender", &row_appender);
  module.def("array_copier", &array_copier);
  module.def("block_writer", &block_writer);
  module.def("command_keeper", &command_keeper);
  module.attr("perturbed") = plain_function<4>(
      "perturbed", [](PyObject* const* arguments) { return perturbed(arguments); });
  module.attr("scaled") = plain_function<3>("scaled", [](PyObject* const* arguments) {
    const auto scale = is_array_of<float>(arguments[1]) ? scaled<float> : scaled<double>;
    return scale(arguments[0], arguments[1], arguments[2]);
  });
}

}  // namespace rlctl
