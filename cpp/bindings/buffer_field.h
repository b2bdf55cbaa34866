#pragma once

#include <pybind11/numpy.h>

#include <array>
#include <span>
#include <string>
#include <vector>

#include "bindings/buffer_blocks.h"
#include "buffers/columns.h"

namespace rlctl {

namespace py = pybind11;

// The axes in front of a leaf's own: batch, time and stack, or fewer.
class Axes {
 public:
  Axes() = default;
  explicit Axes(std::size_t size) { sizes_[count_++] = size; }

  Axes then(std::size_t size) const {
    Axes more = *this;
    more.sizes_.at(more.count_++) = size;
    return more;
  }
  // A stack of one has no axis.
  Axes stacked(std::size_t frames) const { return frames > 1 ? then(frames) : *this; }

  std::span<const py::ssize_t> sizes() const { return {sizes_.data(), count_}; }

 private:
  std::array<py::ssize_t, 3> sizes_{};
  std::size_t count_ = 0;
};

// The arrays that one call fills, kept alive while it runs without the GIL.
class Outputs {
 public:
  // `leaves` is an upper bound, which keeps the spans from `since` valid.
  explicit Outputs(std::size_t leaves) {
    data_.reserve(leaves);
    arrays_.reserve(leaves);
  }

  void append(py::handle array);
  std::size_t size() const { return data_.size(); }
  buffers::Arrays since(std::size_t first) const { return std::span(data_).subspan(first); }

 private:
  std::vector<std::byte*> data_;
  std::vector<py::object> arrays_;
};

// Moves a space's values between nested Python objects and packed bytes. It is built from the
// dicts, tuples and leaves that rlctl.buffers._fields.describe() gives.
class Field {
 public:
  Field(const std::string& name, py::handle description);
  // A single number of that NumPy type.
  static Field scalar(const char* name, const char* dtype);

  const buffers::Columns& columns() const { return columns_; }
  std::size_t bytes() const { return columns_.bytes(); }

  void pack(py::handle value, std::byte* to) const { pack(root_, value, Axes(), to, 0); }
  // `value` has a leading axis of `rows`, which go `stride` bytes apart.
  void pack_rows(py::handle value, std::size_t rows, std::byte* to, std::size_t stride) const {
    pack(root_, value, Axes(rows), to, stride);
  }

  // Checks the arrays in `value`, or makes them if `value` is null.
  buffers::Arrays prepare(py::object& value, const Axes& axes, Outputs& outputs) const;

 private:
  struct Node {
    enum class Kind { kLeaf, kDict, kTuple } kind = Kind::kLeaf;
    std::string name;
    std::vector<Node> children;
    py::object key;  // In the parent dict.
    py::object dtype, scalar_type;
    int type_number = 0;
    std::vector<py::ssize_t> shape;
    std::size_t offset = 0, bytes = 0;
    mutable std::shared_ptr<BlockPool> pool;  // Made when it is first needed.
  };

  Node parse(const std::string& name, py::handle description);
  static bool has_shape(const Node& leaf, py::handle array, const Axes& axes);
  static bool is_exact(const Node& leaf, py::handle value, const Axes& axes);
  static py::tuple full_shape(const Node& leaf, const Axes& axes);
  static py::object child_of(const Node& node, py::handle value, std::size_t index);
  static void pack(const Node& node, py::handle value, const Axes& axes, std::byte* to,
                   std::size_t stride);
  static bool pack_number(const Node& leaf, py::handle value, std::byte* to);
  static bool pack_doubles(const Node& leaf, py::handle value, const Axes& axes, std::byte* to,
                           std::size_t stride);
  static py::object allocate(const Node& node, const Axes& axes, Outputs& outputs);
  static void adopt(const Node& node, py::handle value, const Axes& axes, Outputs& outputs);

  buffers::Columns columns_;
  Node root_;
};

// Room to pack one call's values: on the stack when they are small.
class Scratch {
 public:
  explicit Scratch(std::size_t bytes)
      : large_(bytes > sizeof small_ ? new std::byte[bytes] : nullptr) {}
  std::byte* data() { return large_ ? large_.get() : small_; }

 private:
  alignas(std::max_align_t) std::byte small_[1024];
  std::unique_ptr<std::byte[]> large_;
};

// A copy of any array or sequence of numbers, flattened, or an error that names it.
std::vector<double> to_doubles(py::handle values, const char* name);
std::vector<std::int64_t> to_integers(py::handle values, const char* name);

// A whole number from `lowest` to `highest`, or an error that names it.
std::size_t to_count(py::handle value, const char* name, std::size_t lowest = 1,
                     std::size_t highest = std::size_t{1} << 31);
double to_number(py::handle value, const char* name);

}  // namespace rlctl
