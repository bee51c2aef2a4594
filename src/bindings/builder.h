#pragma once

#include <tuple>

#include "bindings/executable.h"
#include "compile.h"
#include "export/frozen.h"
#include "lower/lower.h"

namespace axfuse {

/// What all of a process's compiles share.
struct Compiler {
  std::shared_ptr<const TorchApi> torch;
  Target target;
};

/// A 0-d CPU tensor that a GPU kernel gets as an argument: an int64, or the bits of a float64.
struct HostNumber {
  Size bits;
  DType dtype;
};

/// Receives an FX graph from Python, node by node.
class Builder {
 public:
  /// A type is `None` for an opaque object, a size for an integer, or a tensor's (dtype, sizes, strides).
  using Type = nb::handle;

  /// Only the CPU target generates products.
  Builder(Compiler compiler, ProductPolicy::Use products);

  /// Names the user's operator that the next nodes come from.
  void begin(std::string op, std::string location) { graph_.origins.push_back({std::move(op), std::move(location)}); }
  Size symbol(int64_t hint, std::optional<int64_t> at_least) { return graph_.new_symbol(hint, at_least); }
  NodeHandle input(Type type, bool frozen);
  /// Raises `complaint` at run time unless the sizes are equal.
  void assume(const Size& left, const Size& right, std::string complaint);
  [[nodiscard]] HostNumber host_number(const Size& bits, nb::handle dtype) const { return {bits, dtype_of(dtype)}; }

  /// The results, or the reason for leaving the operator to PyTorch.
  std::variant<std::vector<std::optional<NodeHandle>>, std::string> lower(const std::string& op,
                                                                          const nb::dict& arguments,
                                                                          const nb::list& results,
                                                                          nb::handle default_float);
  /// Returns the node and the number by which `Explanation::host_calls` names it.
  std::pair<NodeHandle, int> external(nb::object function, const nb::tuple& arguments, const nb::dict& keywords,
                                      Type type, bool ordered, bool mutates, bool aliases);
  NodeHandle materialize(NodeHandle value, std::optional<Shape> strides);
  void store(NodeHandle input, NodeHandle materialized);
  void mark_viewed(NodeHandle held);

  /// `recycler(sizes, strides, dtype, elements)` makes each large tensor, and says whether its memory is fresh.
  std::pair<Executable, Explanation> compile(nb::handle result, nb::object recycler);
  /// `state` has a tensor for each input that callers will not pass, and `None` for the others. The externals that
  /// remain are numbered anew; the list has their old numbers.
  std::pair<FrozenGraph, std::vector<int>> freeze(nb::handle result, const nb::list& state);

 private:
  [[nodiscard]] Site site() { return {&graph_, static_cast<int>(graph_.origins.size()) - 1}; }
  [[nodiscard]] DType dtype_of(nb::handle torch_dtype) const;
  Argument argument_of(nb::handle value);
  template <typename Held>
  NodeHandle add_held(Held primitive, std::vector<NodeId> operands, Type type);

  Compiler compiler_;
  Objection objection_ = nullptr;
  Graph graph_;
  std::vector<PythonCall> calls_;
};

}  // namespace axfuse
