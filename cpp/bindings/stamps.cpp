// Skips the checks on dicts and tensors that have not changed since those checks last held.
//
// The few hundred checks of an update take a third of the time of the update itself. A stamp is
// some words of memory that change whenever their object does, and comparing them costs far less.
// A stamp decides nothing: when it differs, the checks run.
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "bindings/checks.h"
#include "bindings/plain_function.h"

namespace rlctl {
namespace {

using Word = std::uint64_t;

#if PY_VERSION_HEX < 0x030C0000
const Word* version_of(PyObject* dict) {
  return &reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
}
#else
// Dicts that share a counter cost each other some checks, and no more.
Word* counter_of(PyObject* dict) {
  static std::array<Word, 4093> counters;
  return &counters[reinterpret_cast<std::uintptr_t>(dict) % counters.size()];
}

int count_change(PyDict_WatchEvent, PyObject* dict, PyObject*, PyObject*) {
  ++*counter_of(dict);
  return 0;
}

const Word* version_of(PyObject* dict) {
  static const int watcher = PyDict_AddWatcher(count_change);  // Python has only a few to give
  if (watcher >= 0 && PyDict_Watch(watcher, dict) == 0) return counter_of(dict);
  PyErr_Clear();
  return nullptr;
}
#endif

// As `TensorFields` in engine/_torch_fields.py, which finds them. All count words.
struct TensorFields {
  std::size_t object_words, impl, storage, impl_words, data, autograd, requires_grad;
};

// Stretches of memory of one length, and what they held.
class Spans {
 public:
  explicit Spans(std::size_t words = 1) : words_(words) {}

  void add(const Word* at) {
    places_.push_back(at);
    was_.insert(was_.end(), at, at + words_);
  }

  bool are_unchanged() const {
    const Word* was = was_.data();
    Word difference = 0;
    if (words_ == 1) {
      for (const Word* at : places_) difference |= *at ^ *was++;
    } else {
      for (const Word* at : places_) {
        for (std::size_t i = 0; i < words_; ++i) difference |= at[i] ^ *was++;
      }
    }
    return !difference;
  }

 private:
  std::size_t words_;
  std::vector<const Word*> places_;
  std::vector<Word> was_;
};

class Stamps {
 public:
  // `groups` is a tuple of pairs: a dict, a tensor or None, and the checks that depend on it alone.
  // It is borrowed, so that the collector can see through it and free a dropped agent.
  Stamps(const py::tuple& groups, const TensorFields& fields)
      : source_(groups.ptr()), fields_(fields) {
    for (const py::handle group : groups) {
      const auto pair = group.cast<py::tuple>();
      add_group(py::object(pair[0]).ptr(), py::object(pair[1]).ptr());
    }
  }

  bool hold(PyObject* groups) {
    if (groups != source_) throw py::value_error("these stamps are of other checks");
    for (const Glance& glance : glances_) {
      if (!glance.finds_expected() && !holds(glance.check)) return false;
    }
    for (Version& version : versions_) {
      if (*version.at == version.was) [[likely]] {
        continue;
      }
      const Word now = *version.at;
      if (!all_hold(version.checks)) return false;
      version.was = now;
    }
    if (tensors_are_unchanged()) return true;
    for (const auto checks : tensor_checks_) {
      if (!all_hold(checks)) return false;
    }
    stamp_tensors();
    return true;
  }

 private:
  struct Version {
    const Word* at;
    Word was;
    PyObject* checks;
  };

  // Nothing is known to hold yet, so each stamp starts out differing.
  void add_group(PyObject* holder, PyObject* checks) {
    if (holder != Py_None && !PyDict_Check(holder)) {
      tensors_.push_back(reinterpret_cast<const Word*>(holder));
      tensor_checks_.push_back(checks);
    } else if (const Word* at = holder == Py_None ? nullptr : version_of(holder)) {
      versions_.push_back({at, *at - 1, checks});
    } else {
      for (const py::handle check : py::handle(checks)) glances_.emplace_back(check.ptr());
    }
  }

  // In order: each holds the pointers that the next was found by, so none is read once freed.
  bool tensors_are_unchanged() const {
    return is_stamped_ && objects_.are_unchanged() && impls_.are_unchanged() &&
           beyond_.are_unchanged();
  }

  void stamp_tensors() {
    constexpr std::size_t kHeader = sizeof(PyObject) / sizeof(Word);
    const auto follow = [](Word pointer) { return reinterpret_cast<const Word*>(pointer); };
    is_stamped_ = false;
    objects_ = Spans(fields_.object_words - kHeader);
    impls_ = Spans(fields_.impl_words - fields_.storage);
    beyond_ = Spans();
    for (const Word* object : tensors_) {
      const Word* impl = follow(object[fields_.impl]);
      objects_.add(object + kHeader);
      impls_.add(impl + fields_.storage);
      if (const Word* storage = follow(impl[fields_.storage])) beyond_.add(storage + fields_.data);
      if (const Word* meta = follow(impl[fields_.autograd])) {
        beyond_.add(meta + fields_.requires_grad);
      }
    }
    is_stamped_ = true;
  }

  PyObject* source_;
  TensorFields fields_;
  std::vector<Glance> glances_;
  std::vector<PyObject*> tensor_checks_;
  std::vector<Version> versions_;
  std::vector<const Word*> tensors_;
  bool is_stamped_ = false;
  Spans objects_, impls_, beyond_;
};

}  // namespace

void bind_stamps(py::module_& module) {
  module.def("stamped", [](const py::tuple& groups, const py::tuple& found) {
    const auto field = [&](int at) { return found.empty() ? 0 : found[at].cast<std::size_t>(); };
    const TensorFields fields{field(0), field(1), field(2), field(3), field(4), field(5), field(6)};
    auto stamps = std::make_shared<Stamps>(groups, fields);
    return plain_function<1>(
        "hold", [stamps](PyObject* const* given) { return py::bool_(stamps->hold(given[0])); });
  });
}

}  // namespace rlctl
