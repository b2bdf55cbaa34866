#include "bindings/checks.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "bindings/plain_function.h"

namespace rlctl {
namespace {

// As `Kind` in engine/_guards/_checks.py, which says what each one looks at.
enum class Kind { item, attribute, call, formula, members, method };

// A view of the tuple `Check`. The collector sees through tuples, and so frees a dropped agent.
struct Check {
  explicit Check(PyObject* row) {
    if (!PyTuple_Check(row) || PyTuple_GET_SIZE(row) < 4) throw py::type_error("not a check");
    kind = static_cast<Kind>(PyLong_AsLong(PyTuple_GET_ITEM(row, 0)));
    holder = PyTuple_GET_ITEM(row, 1);
    key = PyTuple_GET_ITEM(row, 2);
    expected = PyTuple_GET_ITEM(row, 3);
  }

  Kind kind;
  PyObject *holder, *key, *expected;
};

// Stands for what is not there, or cannot be computed.
PyObject* absent = nullptr;

// An ordinary error is the function's own to raise, when it is traced again.
void dismiss_error() {
  if (!PyErr_Occurred()) return;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  PyErr_Clear();
}

py::object or_absent(PyObject* result) {
  if (result) return py::reinterpret_steal<py::object>(result);
  dismiss_error();
  return py::reinterpret_borrow<py::object>(absent);
}

// Hashable built-in types (numbers, text, methods) cannot change, so an equal one will do.
bool same(PyObject* found, PyObject* expected) {
  if (found == expected) return true;
  PyTypeObject* type = Py_TYPE(expected);
  if (Py_TYPE(found) != type) return false;
  if (PyTuple_Check(expected)) {
    if (PyTuple_GET_SIZE(found) != PyTuple_GET_SIZE(expected)) return false;
    for (py::ssize_t i = 0; i < PyTuple_GET_SIZE(expected); ++i) {
      if (!same(PyTuple_GET_ITEM(found, i), PyTuple_GET_ITEM(expected, i))) return false;
    }
    return true;
  }
  if (PyFloat_Check(expected)) {  // by its bits, for NaN and -0
    const double a = PyFloat_AS_DOUBLE(found), b = PyFloat_AS_DOUBLE(expected);
    return std::memcmp(&a, &b, sizeof a) == 0;
  }
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return false;
  if (type->tp_hash == PyObject_HashNotImplemented) return false;
  const int equal = PyObject_RichCompareBool(found, expected, Py_EQ);
  if (equal < 0) dismiss_error();
  return equal > 0;
}

// Calls `visit` with each member, or each key and value, for as long as it returns true.
template <typename Visit>
bool visit_members(PyObject* holder, Visit visit) {
  const bool mapping = PyDict_Check(holder);
  if (mapping && PyDict_GET_SIZE(holder) == 0) return true;
  if (mapping && !PyODict_Check(holder)) {  // which keeps its order elsewhere
    PyObject *key, *value;
    for (py::ssize_t at = 0; PyDict_Next(holder, &at, &key, &value);) {
      if (!visit(key) || !visit(value)) return false;
    }
    return true;
  }
  if (PyList_CheckExact(holder)) {
    for (py::ssize_t at = 0; at < PyList_GET_SIZE(holder); ++at) {
      if (!visit(PyList_GET_ITEM(holder, at))) return false;
    }
    return true;
  }
  for (const py::handle member : py::handle(holder)) {
    if (!visit(member.ptr())) return false;
    if (!mapping) continue;
    PyObject* value = PyDict_GetItem(holder, member.ptr());
    if (!visit(value ? value : absent)) return false;
  }
  return true;
}

bool has_members(const Check& check) {
  if (!PyTuple_Check(check.expected)) return false;
  const py::ssize_t count = PyTuple_GET_SIZE(check.expected);
  py::ssize_t at = 0;
  const auto is_next = [&](PyObject* member) {
    return at < count && same(member, PyTuple_GET_ITEM(check.expected, at++));
  };
  return visit_members(check.holder, is_next) && at == count;
}

py::object members_of(PyObject* holder) {
  py::list members;
  visit_members(holder, [&](PyObject* member) {
    members.append(py::handle(member));
    return true;
  });
  return py::tuple(members);
}

py::object look(const Check& check);

py::object compute(const Check& check) {
  if (!PyTuple_Check(check.key) || PyTuple_GET_SIZE(check.key) != 2) {
    throw py::type_error("a formula has two operands");
  }
  const auto operand = [&](py::ssize_t position) {
    PyObject* given = PyTuple_GET_ITEM(check.key, position);
    return PyTuple_Check(given) ? look(Check(given)) : py::reinterpret_borrow<py::object>(given);
  };
  const py::object left = operand(0), right = operand(1);
  PyObject* operands[] = {left.ptr(), right.ptr()};
  return or_absent(PyObject_Vectorcall(check.holder, operands, 2, nullptr));
}

py::object look(const Check& check) {
  switch (check.kind) {
    case Kind::item:
      if (!PyDict_Check(check.holder)) return or_absent(PyObject_GetItem(check.holder, check.key));
      return or_absent(Py_XNewRef(PyDict_GetItemWithError(check.holder, check.key)));
    case Kind::attribute:
      if (PyCell_Check(check.holder)) return or_absent(PyCell_Get(check.holder));
      return or_absent(PyObject_GetAttr(check.holder, check.key));
    case Kind::call:
      return or_absent(PyObject_CallNoArgs(check.holder));
    case Kind::formula:
      return compute(check);
    case Kind::members:
      return members_of(check.holder);
    case Kind::method:
      return or_absent(PyObject_CallMethodNoArgs(check.holder, check.key));
  }
  throw py::value_error("there is no such kind of check");
}

bool holds(const Check& check) {
  if (check.kind == Kind::members) return has_members(check);
  return same(look(check).ptr(), check.expected);
}

std::span<PyObject*> items_of(PyObject* list_or_tuple) {
  return {PySequence_Fast_ITEMS(list_or_tuple), static_cast<std::size_t>(Py_SIZE(list_or_tuple))};
}

// Calls the C function at `address`, which returns one byte, and takes one or none.
py::object byte_getter(std::uintptr_t address, std::optional<std::int8_t> argument) {
  return plain_function<0>("get_byte", [address, argument](PyObject* const*) {
    return py::int_(argument ? reinterpret_cast<std::int8_t (*)(std::int8_t)>(address)(*argument)
                             : reinterpret_cast<std::int8_t (*)()>(address)());
  });
}

}  // namespace

bool holds(PyObject* check) { return holds(Check(check)); }

Glance::Glance(PyObject* row) : check(row) {
  const Check parts(row);
  holder_ = parts.holder;
  expected_ = parts.expected;
  if (parts.kind == Kind::call) {
    if (PyLong_Check(expected_)) way_ = Way::call;
  } else if (parts.kind == Kind::members) {
    if (PyList_CheckExact(holder_) && PyTuple_Check(expected_)) way_ = Way::list;
  } else if (parts.kind == Kind::item) {
    if (PyTuple_CheckExact(holder_) && holds(parts)) way_ = Way::constant;
  } else if (parts.kind == Kind::attribute && PyCell_Check(holder_)) {
    way_ = Way::cell;
  } else if (parts.kind == Kind::attribute && py::handle(parts.key).equal(py::str("__class__"))) {
    way_ = Way::type;
  }
}

bool Glance::finds_expected() const {
  switch (way_) {
    case Way::call:
      return or_absent(PyObject_CallNoArgs(holder_)).ptr() == expected_;
    case Way::list:
      return Py_SIZE(holder_) == Py_SIZE(expected_) &&
             std::ranges::equal(items_of(holder_), items_of(expected_));
    case Way::constant:
      return true;
    case Way::cell:
      return PyCell_GET(holder_) == expected_;
    case Way::type:
      return reinterpret_cast<PyObject*>(Py_TYPE(holder_)) == expected_;
    case Way::none:
      break;
  }
  return false;
}

bool all_hold(PyObject* checks) {
  if (!PyTuple_Check(checks)) throw py::type_error("the checks must be a tuple");
  for (py::ssize_t at = 0; at < PyTuple_GET_SIZE(checks); ++at) {
    if (!holds(Check(PyTuple_GET_ITEM(checks, at)))) return false;
  }
  return true;
}

void bind_checks(py::module_& module) {
  absent = py::module_::import("builtins").attr("object")().release().ptr();
  module.attr("ABSENT") = py::handle(absent);
  module.attr("look") =
      plain_function<1>("look", [](PyObject* const* given) { return look(Check(given[0])); });
  module.attr("same") = plain_function<2>(
      "same", [](PyObject* const* given) { return py::bool_(same(given[0], given[1])); });
  module.attr("all_hold") = plain_function<1>(
      "all_hold", [](PyObject* const* given) { return py::bool_(all_hold(given[0])); });
  module.def("byte_getter", byte_getter);
}

}  // namespace rlctl
