#pragma once

#include <memory>
#include <string>

#include "ir/graph.h"
#include "runtime/host.h"
#include "runtime/workspace.h"

namespace axfuse {

/// An operator that a saved graph leaves to PyTorch.
struct ForeignCall {
  std::string op;
  std::string arguments;  ///< JSON that only the Python package reads, with holes for operands and `sizes`
  Shape sizes;
};

/// A program holds something that a file cannot.
class UnsavableError : public std::length_error {
 public:
  explicit UnsavableError(const std::string& cause) : std::length_error("the program cannot be saved: " + cause) {}
};

/// A graph with its weights: all that a saved program holds.
struct FrozenGraph {
  /// Each weight starts a cache line.
  static constexpr int64_t alignment = 64;

  Graph graph;
  /// For each input, its offset in `weights` if it is one, and nothing if the caller passes it.
  std::vector<std::optional<int64_t>> offsets;
  std::shared_ptr<Block> weights = std::make_shared<Block>();
  int64_t weight_bytes = 0;
  std::vector<ForeignCall> calls;  ///< by the externals' numbers
  ForeignCall signature;           ///< how Python nests the arguments and the results

  [[nodiscard]] std::byte* data_at(int64_t offset) const { return static_cast<std::byte*>(weights->data()) + offset; }
};

}  // namespace axfuse
