// Python functions without pybind11's dispatch, for work that takes less time than that does.
#pragma once

#include <pybind11/pybind11.h>

namespace rlctl {

namespace py = pybind11;

// `call(arguments, positional, keywords)` follows the vectorcall protocol, and returns a
// py::object. Each lambda has a type of its own, and so gets a definition of its own.
template <typename Call>
py::object plain_function(const char* name, const char* doc, Call call) {
  PyObject* (*const enter)(PyObject*, PyObject* const*, py::ssize_t, PyObject*) =
      [](PyObject* owner, PyObject* const* arguments, py::ssize_t positional,
         PyObject* keywords) -> PyObject* {
    try {
      Call& held = *static_cast<Call*>(PyCapsule_GetPointer(owner, nullptr));
      return held(arguments, positional, keywords).release().ptr();
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind&) {
      throw;  // How a daemon thread is ended when the interpreter exits.
#endif
    } catch (...) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  };
  static PyMethodDef definition = {name,
                                   reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(enter)),
                                   METH_FASTCALL | METH_KEYWORDS, doc};
  const py::capsule owner(new Call(std::move(call)),
                          [](void* held) { delete static_cast<Call*>(held); });
  PyObject* function = PyCFunction_New(&definition, owner.ptr());
  if (!function) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(function);
}

// For `body(arguments)`, which takes exactly `Count` by position.
template <int Count, typename Body>
py::object plain_function(const char* name, Body body) {
  return plain_function(
      name, nullptr,
      [name, body = std::move(body)](PyObject* const* arguments, py::ssize_t positional,
                                     PyObject* keywords) -> py::object {
        if (positional != Count || keywords) {
          throw py::type_error(std::string(name) + "() takes " + std::to_string(Count) +
                               " arguments, by position");
        }
        return body(arguments);
      });
}

}  // namespace rlctl
