#include "bindings/buffer_field.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace rlctl {
namespace {

using NumPy = py::detail::npy_api;
using py::detail::array_proxy;

bool is_array(py::handle value) { return NumPy::get().PyArray_Check_(value.ptr()); }

bool has_flags(py::handle array, int flags) {
  return (array_proxy(array.ptr())->flags & flags) == flags;
}

template <typename T>
bool is_plain_array_of(py::handle value) {
  static const py::handle dtype = py::dtype::of<T>().release();
  return is_array(value) && array_proxy(value.ptr())->descr == dtype.ptr() &&
         has_flags(value, NumPy::NPY_ARRAY_C_CONTIGUOUS_ | NumPy::NPY_ARRAY_ALIGNED_);
}

template <typename T>
std::span<const T> elements(py::handle value) {
  const auto array = py::reinterpret_borrow<py::array>(value);
  return {static_cast<const T*>(array.data()), static_cast<std::size_t>(array.size())};
}

// The slow path, where whatever is unusual gets converted or explained.
py::object in_python(const char* function) {
  return py::module_::import("rlctl.buffers._fields").attr(function);
}

template <typename T>
bool store(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
  return true;
}

bool overflows_float(double value) {
  return std::abs(value) > std::numeric_limits<float>::max() && std::isfinite(value);
}

std::string text_of(py::handle value) { return py::repr(value); }
std::string type_of(py::handle value) { return Py_TYPE(value.ptr())->tp_name; }

}  // namespace

void Outputs::append(py::handle array) {
  data_.push_back(reinterpret_cast<std::byte*>(array_proxy(array.ptr())->data));
  arrays_.push_back(py::reinterpret_borrow<py::object>(array));
}

Field::Field(const std::string& name, py::handle description) : root_(parse(name, description)) {}

Field Field::scalar(const char* name, const char* dtype) {
  return Field(name, in_python("Leaf")(py::dtype(dtype), py::tuple()));
}

Field::Node Field::parse(const std::string& name, py::handle description) {
  Node node;
  node.name = name;
  if (py::isinstance<py::dict>(description)) {
    node.kind = Node::Kind::kDict;
    for (const auto& [key, child] : description.cast<py::dict>()) {
      node.children.push_back(parse(name + "[" + text_of(key) + "]", child));
      node.children.back().key = py::reinterpret_borrow<py::object>(key);
    }
  } else if (py::isinstance<py::tuple>(description)) {
    node.kind = Node::Kind::kTuple;
    for (const py::handle child : description) {
      node.children.push_back(
          parse(name + "[" + std::to_string(node.children.size()) + "]", child));
    }
  } else {
    const py::dtype dtype = description.attr("dtype");
    if (std::string_view("biuf").find(dtype.kind()) == std::string_view::npos) {
      throw py::type_error(name + " must hold numbers");
    }
    node.dtype = dtype;
    node.scalar_type = dtype.attr("type");
    node.type_number = dtype.byteorder() == '>' ? -1 : dtype.normalized_num();
    node.bytes = dtype.itemsize();
    for (const py::handle size : description.attr("shape")) {
      node.shape.push_back(to_count(size, "an axis", 0));
      node.bytes *= node.shape.back();
      if (node.bytes >> 32) throw py::value_error(name + " is larger than 4 GiB");
    }
    node.offset = columns_.bytes();
    columns_.append(node.bytes);
  }
  return node;
}

bool Field::has_shape(const Node& leaf, py::handle value, const Axes& axes) {
  const auto* array = array_proxy(value.ptr());
  if (static_cast<std::size_t>(array->nd) != axes.sizes().size() + leaf.shape.size()) return false;
  const py::ssize_t* actual = array->dimensions;
  const auto matches = [&](py::ssize_t size) { return size == *actual++; };
  return std::ranges::all_of(axes.sizes(), matches) && std::ranges::all_of(leaf.shape, matches);
}

bool Field::is_exact(const Node& leaf, py::handle value, const Axes& axes) {
  if (!is_array(value) || !has_flags(value, NumPy::NPY_ARRAY_C_CONTIGUOUS_)) return false;
  PyObject* dtype = array_proxy(value.ptr())->descr;
  return has_shape(leaf, value, axes) &&
         (dtype == leaf.dtype.ptr() || NumPy::get().PyArray_EquivTypes_(dtype, leaf.dtype.ptr()));
}

py::tuple Field::full_shape(const Node& leaf, const Axes& axes) {
  py::list shape;
  for (const py::ssize_t size : axes.sizes()) shape.append(size);
  for (const py::ssize_t size : leaf.shape) shape.append(size);
  return py::tuple(shape);
}

py::object Field::child_of(const Node& node, py::handle value, std::size_t index) {
  const auto size = static_cast<py::ssize_t>(node.children.size());
  PyObject* object = value.ptr();
  if (node.kind == Node::Kind::kTuple) {
    if (PyTuple_Check(object) && PyTuple_GET_SIZE(object) == size) {
      return py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(object, index));
    }
    return in_python("tuple_item")(node.name, value, size, index);
  }
  if (PyDict_Check(object) && PyDict_GET_SIZE(object) == size) {
    if (PyObject* child = PyDict_GetItem(object, node.children[index].key.ptr())) {
      return py::reinterpret_borrow<py::object>(child);
    }
  }
  py::list keys;
  for (const Node& child : node.children) keys.append(child.key);
  return in_python("dict_item")(node.name, value, keys, index);
}

bool Field::pack_number(const Node& leaf, py::handle value, std::byte* to) {
  PyObject* object = value.ptr();
  if (!PyLong_Check(object) && PyFloat_Check(object)) {  // The first test is the quick one.
    const double number = PyFloat_AS_DOUBLE(object);
    if (leaf.type_number == NumPy::NPY_DOUBLE_) return store(number, to);
    return leaf.type_number == NumPy::NPY_FLOAT_ && !overflows_float(number) &&
           store(static_cast<float>(number), to);
  }
  if (PyLong_Check(object)) {
    int overflow;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) return false;
    if (leaf.type_number == NumPy::NPY_BOOL_) return number >> 1 == 0 && store(number == 1, to);
    if (leaf.type_number == NumPy::NPY_INT64_) return store(number, to);
    return leaf.type_number == NumPy::NPY_FLOAT_ && store(static_cast<float>(number), to);
  }
  if (py::type::handle_of(value).is(leaf.scalar_type) && leaf.bytes <= 8) {
    // A NumPy scalar keeps its value straight after the object's header.
    std::memcpy(to, reinterpret_cast<const std::byte*>(object + 1), leaf.bytes);
    return true;
  }
  return false;
}

bool Field::pack_doubles(const Node& leaf, py::handle value, const Axes& axes, std::byte* to,
                         std::size_t stride) {
  if (leaf.type_number != NumPy::NPY_FLOAT_ || !is_plain_array_of<double>(value) ||
      !has_shape(leaf, value, axes)) {
    return false;
  }
  std::size_t offset = 0;
  for (const double number : elements<double>(value)) {
    if (overflows_float(number)) return false;
    store(static_cast<float>(number), to + offset);
    offset += sizeof(float);
    if (offset == leaf.bytes) offset = 0, to += stride;
  }
  return true;
}

void Field::pack(const Node& node, py::handle value, const Axes& axes, std::byte* to,
                 std::size_t stride) {
  if (node.kind != Node::Kind::kLeaf) {
    for (std::size_t i = 0; i < node.children.size(); ++i) {
      pack(node.children[i], child_of(node, value, i), axes, to, stride);
    }
    return;
  }
  to += node.offset;
  const bool single = axes.sizes().empty();
  if (single && node.shape.empty() && pack_number(node, value, to)) return;
  py::object converted;
  if (!is_exact(node, value, axes)) {
    if (pack_doubles(node, value, axes, to, stride)) return;
    value = converted = in_python("convert")(node.name, value, node.dtype, full_shape(node, axes));
    if (!is_exact(node, value, axes)) throw py::type_error(node.name + " cannot be converted");
  }
  const auto* from = reinterpret_cast<const std::byte*>(array_proxy(value.ptr())->data);
  for (py::ssize_t row = 0; row < (single ? 1 : axes.sizes()[0]); ++row) {
    std::memcpy(to + row * stride, from + row * node.bytes, node.bytes);
  }
}

py::object Field::allocate(const Node& node, const Axes& axes, Outputs& outputs) {
  if (node.kind == Node::Kind::kDict) {
    py::dict dict;
    for (const Node& child : node.children) dict[child.key] = allocate(child, axes, outputs);
    return dict;
  }
  if (node.kind == Node::Kind::kTuple) {
    py::tuple tuple(node.children.size());
    std::size_t index = 0;
    for (const Node& child : node.children) tuple[index++] = allocate(child, axes, outputs);
    return tuple;
  }
  std::array<Py_intptr_t, 64> shape;  // NumPy's limit.
  const std::size_t rank = axes.sizes().size() + node.shape.size();
  if (rank > shape.size()) throw py::value_error(node.name + " has too many axes");
  std::ranges::copy(node.shape, std::ranges::copy(axes.sizes(), shape.begin()).out);
  std::size_t bytes = node.bytes;
  for (const py::ssize_t size : axes.sizes()) bytes *= size;
  BlockPool::Loan loan{};
  if (bytes >= BlockPool::kSmallest && bytes <= BlockPool::kLargest) {
    if (!node.pool) node.pool = std::make_shared<BlockPool>();
    loan = node.pool->lend(bytes);
  }
  NumPy& numpy = NumPy::get();
  auto array = py::reinterpret_steal<py::object>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, node.dtype.inc_ref().ptr(), static_cast<int>(rank), shape.data(),
      nullptr, loan.data, loan.data ? NumPy::NPY_ARRAY_WRITEABLE_ : 0, nullptr));
  if (!array ||
      (loan.data && numpy.PyArray_SetBaseObject_(array.ptr(), loan.owner.release().ptr()))) {
    throw py::error_already_set();
  }
  outputs.append(array);
  return array;
}

void Field::adopt(const Node& node, py::handle value, const Axes& axes, Outputs& outputs) {
  if (node.kind != Node::Kind::kLeaf) {
    for (std::size_t i = 0; i < node.children.size(); ++i) {
      adopt(node.children[i], child_of(node, value, i), axes, outputs);
    }
  } else if (is_exact(node, value, axes) &&
             has_flags(value, NumPy::NPY_ARRAY_WRITEABLE_ | NumPy::NPY_ARRAY_ALIGNED_)) {
    outputs.append(value);
  } else {
    in_python("refuse_output")(node.name, value, node.dtype, full_shape(node, axes));
    throw py::value_error(node.name + " cannot be filled");
  }
}

buffers::Arrays Field::prepare(py::object& value, const Axes& axes, Outputs& outputs) const {
  const std::size_t first = outputs.size();
  if (value) {
    adopt(root_, value, axes, outputs);
  } else {
    value = allocate(root_, axes, outputs);
  }
  return outputs.since(first);
}

namespace {

template <typename T>
std::vector<T> to_vector(py::handle values, const char* name) {
  py::object converted;
  if (!is_plain_array_of<T>(values)) {
    values = converted = py::array_t<T, NumPy::NPY_ARRAY_C_CONTIGUOUS_ | NumPy::NPY_ARRAY_ALIGNED_>(
        in_python("convert")(name, values, py::dtype::of<T>(), py::none()));
  }
  const auto all = elements<T>(values);
  return {all.begin(), all.end()};
}

}  // namespace

std::vector<double> to_doubles(py::handle values, const char* name) {
  if (!is_plain_array_of<float>(values)) return to_vector<double>(values, name);
  const auto all = elements<float>(values);
  return {all.begin(), all.end()};
}

std::vector<std::int64_t> to_integers(py::handle values, const char* name) {
  return to_vector<std::int64_t>(values, name);
}

std::size_t to_count(py::handle value, const char* name, std::size_t lowest, std::size_t highest) {
  if (PyLong_CheckExact(value.ptr())) {
    int overflow;
    const std::size_t count = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (count >= lowest && count <= highest) return count;
  }
  return in_python("whole_number")(name, value, lowest, highest).cast<std::size_t>();
}

double to_number(py::handle value, const char* name) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred()) {
    PyErr_Clear();
    throw py::type_error(std::string(name) + " must be a number, not " + type_of(value));
  }
  return number;
}

}  // namespace rlctl
