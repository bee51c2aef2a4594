#pragma once

#include <vector>

#include "ir/graph.h"

namespace axfuse::testing {

/// A tensor as plain numbers in row-major order.
struct Array {
  DType dtype = DType::float32;
  std::vector<int64_t> sizes;
  std::vector<Literal> values;
};

/// The meaning of each primitive, one element at a time. Returns the value of every node.
[[nodiscard]] std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs,
                                           const std::vector<int64_t>& symbols);

/// The position of the `flat`-th element.
[[nodiscard]] std::vector<int64_t> position_in(const std::vector<int64_t>& sizes, int64_t flat);

}  // namespace axfuse::testing
