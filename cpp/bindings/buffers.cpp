#include <system_error>

#include "bindings/buffer_field.h"
#include "bindings/buffer_guard.h"
#include "buffers/frame_stack.h"
#include "buffers/weighted_set.h"

namespace rlctl {

void bind_replay(py::module_& module);
void bind_episodes(py::module_& module);

namespace {

using buffers::FrameStack;
using buffers::Reader;
using buffers::WeightedSet;

class BoundFrameStack {
 public:
  BoundFrameStack(py::handle obs, std::size_t depth)
      : obs_("obs", obs), depth_(depth), stack_(obs_.columns(), depth) {}

  py::object push(py::handle obs, bool reset, py::object out) {
    Scratch frame(obs_.bytes());
    obs_.pack(obs, frame.data());
    Outputs outputs(obs_.columns().size());
    if (out.is_none()) out = py::object();
    const buffers::Arrays arrays = obs_.prepare(out, Axes(depth_), outputs);
    stack_.use(depth_ * obs_.bytes(), [&](FrameStack& stack) {
      reset ? stack.reset(frame.data()) : stack.push(frame.data());
      stack.copy_to(arrays);
    });
    return out;
  }

  py::object save(const std::string& header, py::handle to) { return stack_.save(header, to); }
  void load(Reader& file) { stack_.load(file, FrameStack(obs_.columns(), depth_)); }

 private:
  const Field obs_;
  const std::size_t depth_;
  Guarded<FrameStack> stack_;
};

template <typename To, typename From>
py::array to_array(const std::vector<From>& values) {
  py::array_t<To> array(values.size());
  std::ranges::copy(values, array.mutable_data());
  return array;
}

class BoundSumTree {
 public:
  BoundSumTree(std::size_t size, std::uint64_t seed) : size_(size), set_(size, seed) {}

  double total() { return set_.use(0, std::mem_fn(&WeightedSet::total)); }

  py::array get(py::handle given) {
    const auto indices = to_integers(given, "indices");
    return to_array<double>(use(indices.size(), [&](auto& set) { return set.get(indices); }));
  }

  void update(py::handle given_indices, py::handle given_values) {
    const auto indices = to_integers(given_indices, "indices");
    const auto values = to_doubles(given_values, "values");
    use(indices.size(), [&](auto& set) { set.set(indices, values); });
  }

  py::array find(py::handle given) {
    const auto sums = to_doubles(given, "prefix_sums");
    return to_array<std::int64_t>(use(sums.size(), [&](auto& set) { return set.find(sums); }));
  }

  py::array sample(py::handle batch_size, bool stratified) {
    const std::size_t count = to_count(batch_size, "batch_size");
    buffers::require_memory(20.0 * count, "a batch of that size");
    return to_array<std::int64_t>(
        use(count, [&](auto& set) { return set.sample(count, stratified); }));
  }

  py::object save(const std::string& header, py::handle to) { return set_.save(header, to); }
  void load(Reader& file) { set_.load(file, WeightedSet(size_, 0)); }

 private:
  template <typename Work>
  std::invoke_result_t<Work, WeightedSet&> use(std::size_t count, Work work) {
    return set_.use(count * 64, work);  // A cache line each.
  }

  const std::size_t size_;
  Guarded<WeightedSet> set_;
};

Reader read_bytes(const py::bytes& bytes) {
  const std::string_view view = bytes;
  return buffers::memory_reader(std::as_bytes(std::span(view)));
}

void translate_system_error(std::exception_ptr pointer) {
  try {
    if (pointer) std::rethrow_exception(pointer);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

}  // namespace

void bind_buffers(py::module_& module) {
  py::register_local_exception_translator(translate_system_error);
  py::class_<Reader>(module, "BufferReader")
      .def(py::init(&read_bytes), py::keep_alive<1, 2>())
      .def(py::init(&buffers::file_reader))
      .def("header", [](Reader& file) { return py::bytes(file.get_text()); });
  py::class_<BoundFrameStack>(module, "FrameStack")
      .def(py::init<py::handle, std::size_t>())
      .def("push", &BoundFrameStack::push)
      .def("save", &BoundFrameStack::save)
      .def("load", &BoundFrameStack::load);
  py::class_<BoundSumTree>(module, "SumTree")
      .def(py::init<std::size_t, std::uint64_t>())
      .def("total", &BoundSumTree::total)
      .def("get", &BoundSumTree::get)
      .def("update", &BoundSumTree::update)
      .def("find", &BoundSumTree::find)
      .def("sample", &BoundSumTree::sample)
      .def("save", &BoundSumTree::save)
      .def("load", &BoundSumTree::load);
  bind_replay(module);
  bind_episodes(module);
}

}  // namespace rlctl
