#pragma once

// Stand-ins for the C++ types that PyTorch's dispatcher exchanges with a kernel. Each has the original's layout, and a
// destructor where the original has one, since that decides how it is passed. `tests/python/dispatcher_layouts.cpp`
// compares them with PyTorch's headers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace axfuse::layouts {

using DispatchKey = uint16_t;
using DispatchKeySet = uint64_t;

/// What precedes the members of a reference-counted object.
using Counted = std::array<void*, 2>;

/// Only ever borrowed or handed on.
struct Tensor {
  ~Tensor() {}  // NOLINT(modernize-use-equals-default)
  void* implementation;
};

struct String;
struct List;

/// A boxed argument. The operator's schema says which member is set.
struct Value {
  union {
    int64_t integer;
    bool truth;
    void* tensor;
    const String* string;
    const List* list;
  };
  uint32_t tag;
};

using Stack = std::vector<Value>;

struct String {
  Counted counted;
  std::string text;
};

struct List {
  Counted counted;
  std::vector<Value> items;
};

/// The argument of `cat`, which has `first` and `count` only if it is an array.
struct TensorList {
  static constexpr int array = 0;
  const Tensor* first;
  size_t count;
  int kind;
};

struct OperatorName {
  std::string name, overload;
};

struct OperatorHandle {
  ~OperatorHandle() {}  // NOLINT(modernize-use-equals-default)
  const void* entry;
  const void* position;
};

/// Borrows its functor.
struct Kernel {
  void* functor = nullptr;
  void (*boxed)(void* functor, const OperatorHandle&, DispatchKeySet, Stack*) = nullptr;
  void* unboxed = nullptr;
  void* unboxed_with_symbols = nullptr;
};

/// A kernel as the dispatcher takes it.
struct KernelFunction {
  Kernel kernel;
  std::unique_ptr<std::vector<std::weak_ptr<void>>> tokens;
};

struct Registration {
  std::function<void()> undo;
};

}  // namespace axfuse::layouts
