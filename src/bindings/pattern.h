#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace axfuse {

namespace nb = nanobind;

/// A node, as Python holds it.
struct NodeHandle {
  NodeId id = 0;
};

/// A Python value with holes for objects and sizes that are only known at run time.
class ValuePattern {
 public:
  /// Lists, tuples and dicts are searched for holes. Each node is appended to `operands`.
  ValuePattern(nb::handle value, std::vector<NodeId>& operands);

  /// `objects[operands[k]]` fills the hole of the k-th node.
  [[nodiscard]] nb::object fill(std::span<const nb::object> objects, std::span<const NodeId> operands,
                                std::span<const int64_t> symbols) const;

 private:
  struct Operand {
    size_t position;
  };
  struct Container {
    enum class Kind : uint8_t { list, tuple, dict };
    Kind kind;
    std::vector<ValuePattern> items;  ///< of a dict, its (key, value) pairs
  };

  std::variant<nb::object, Operand, Size, Container> value_;
};

}  // namespace axfuse
