#pragma once

#include "bindings/buffer_field.h"

namespace rlctl {

// One attribute of a batch.
struct Member {
  Member(const char* attribute, Field contents)
      : name(py::reinterpret_steal<py::object>(PyUnicode_InternFromString(attribute))),
        field(std::move(contents)) {}
  Member(const char* attribute, py::handle description)
      : Member(attribute, Field(attribute, description)) {}
  Member(const char* attribute, const char* dtype)
      : Member(attribute, Field::scalar(attribute, dtype)) {}

  py::object name;
  Field field;
};

// Finds the arrays that a sample fills: the caller's in `out`, or new ones if that is None. New
// ones are listed in the order asked for, which is the order of the batch class's fields.
class BatchBuilder {
 public:
  BatchBuilder(py::handle out, std::size_t leaves) : out_(out), outputs_(leaves) {
    if (out.is_none()) made_ = py::list();
  }

  buffers::Arrays arrays(const Member& member, const Axes& axes) {
    py::object value = made_ ? py::object() : given(member);
    const buffers::Arrays found = member.field.prepare(value, axes, outputs_);
    if (made_ && PyList_Append(made_.ptr(), value.ptr()) != 0) throw py::error_already_set();
    return found;
  }

  template <typename T>
  T* numbers(const Member& member, const Axes& axes) {
    return reinterpret_cast<T*>(arrays(member, axes)[0]);
  }

  bool was_given(const Member& member) const { return !made_ && !given(member).is_none(); }

  // The list of new arrays, or None.
  py::object result() const { return made_ ? made_ : py::none(); }

 private:
  py::object given(const Member& member) const {
    if (PyObject* value = PyObject_GetAttr(out_.ptr(), member.name.ptr())) {
      return py::reinterpret_steal<py::object>(value);
    }
    PyErr_Clear();
    throw py::type_error("out must be a batch with the field " + member.name.cast<std::string>() +
                         ", not " + Py_TYPE(out_.ptr())->tp_name);
  }

  py::handle out_;
  py::object made_;
  Outputs outputs_;
};

}  // namespace rlctl
