#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/host.h"

namespace axfuse::ops {

struct Operator;

enum class Form : uint8_t { functional, out, in_place };
enum class Device : uint8_t { cpu, ascend, other };

/// Why a route cannot take a call, or null.
using Obstacle = const char*;

/// Room for the lists of a usual call. On the heap they would cost time, and move the result that PyTorch allocates.
struct Arena {
  Arena() : memory(bytes.data(), bytes.size()) {}  // NOLINT(cppcoreguidelines-pro-type-member-init)

  std::array<std::byte, 384> bytes;
  std::pmr::monotonic_buffer_resource memory;
};

/// One call of an eager operator, as far as choosing a route and running a kernel need it.
struct Request {
  const Operator* op = nullptr;
  Form form = Form::functional;
  Device device = Device::cpu;
  /// Set if an argument has a form that only PyTorch understands. Nothing below may be used then.
  Obstacle unreadable = nullptr;

  Arena arena;
  /// The tensor arguments in order. Off the CPU they have no data. Until `Platform::read_rest` has run there
  /// are at most two, and of a list one, so that a call which is left to PyTorch pays little.
  std::pmr::vector<TensorView> tensors{&arena.memory};
  std::pmr::vector<TensorView> out{&arena.memory};  ///< also read by `Platform::read_rest`
  int64_t pieces = 0;
  int64_t dim = 0;
  std::vector<int64_t> split_sizes;
  std::string_view reduce = "sum";
  bool include_self = true;
  Literal alpha = int64_t{1};

  [[nodiscard]] const TensorView& self() const { return tensors[0]; }
  [[nodiscard]] const TensorView& index() const { return tensors[1]; }
  [[nodiscard]] const TensorView& source() const { return tensors[2]; }
  [[nodiscard]] int rank() const { return length(self().sizes); }
  [[nodiscard]] bool has_axis() const { return dim >= -rank() && dim < rank(); }
  [[nodiscard]] int axis() const { return static_cast<int>(dim < 0 ? dim + rank() : dim); }
};

}  // namespace axfuse::ops
