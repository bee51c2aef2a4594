#include "test_graph.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/print.h"
#include "ir/support.h"
#include "test_host.h"

namespace axfuse::testing {

Size TestGraph::symbol(int64_t value, int64_t hint) {
  symbols_.push_back(value);
  return graph_.new_symbol(hint, std::min<int64_t>(value, 2));
}

Tensor TestGraph::input(const Shape& shape, DType dtype, int64_t low, int64_t high, Shape strides) {
  if (strides.empty()) strides = contiguous_strides(shape);
  Array& array =
      inputs_.emplace_back(Array{dtype, transformed(shape, [&](const Size& size) { return value_of(size); })});
  for (int64_t k = value_of(product(shape)); k > 0; --k) array.values.push_back(convert(draw(low, high), dtype));
  input_strides_.push_back(strides);
  return {site(), graph_.add({Input{{HostValue::Kind::tensor, strides}}, {}, dtype, shape})};
}

void TestGraph::output(const Tensor& value, Shape strides) {
  if (strides.empty()) strides = contiguous_strides(value.shape());
  graph_.outputs.push_back(value.derive(Materialize{strides}, {value.id()}, value.dtype(), value.shape()).id());
}

void TestGraph::store(const Tensor& input, const Tensor& value) {
  const NodeId computed = value.derive(Materialize{}, {value.id()}, value.dtype(), value.shape()).id();
  stores_.push_back(input.derive(Store{}, {input.id(), computed}, input.dtype(), input.shape()).id());
}

std::vector<Array> TestGraph::run(const Program& program, int threads, bool guard_front) const {
  TestHost host(threads, guard_front);
  for (int k = 0; k < length(inputs_); ++k) {
    host.put(program.inputs[k], inputs_[k],
             transformed(input_strides_[k], [&](const Size& size) { return value_of(size); }));
  }
  Workspace workspace;
  program.run(host, workspace);
  std::vector<Array> results = transformed(program.outputs, [&](NodeId id) { return host.get(id); });
  for (const int position : program.written_inputs) results.push_back(host.get(program.inputs[position]));
  return results;
}

Compiled TestGraph::expect_correct(Target target, int threads, bool guard_front) {
  Compiled compiled = compile(graph_, std::move(target));
  const std::vector<Array> got = run(compiled.program, threads, guard_front);
  const std::vector<Array> values = interpret(graph_, inputs_, symbols_);
  std::vector<NodeId> results = graph_.outputs;
  results.insert(results.end(), stores_.begin(), stores_.end());
  for (int k = 0; k < length(results); ++k) {
    const Array& want = values[results[k]];
    EXPECT_EQ(got.at(k).sizes, want.sizes);
    const auto same = [](Literal a, Literal b) {
      return a == b || (std::isnan(as_double(a)) && std::isnan(as_double(b)));
    };
    const auto [ours, theirs] = std::ranges::mismatch(got[k].values, want.values, same);
    EXPECT_TRUE(theirs == want.values.end()) << "result " << k << " has " << text(*ours) << " for " << text(*theirs)
                                             << " at " << theirs - want.values.begin() << "\n"
                                             << text(graph_);
  }
  return compiled;
}

}  // namespace axfuse::testing
