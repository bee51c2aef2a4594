#pragma once

#include <random>

#include "compile.h"
#include "interpreter.h"
#include "ir/tensor.h"

namespace axfuse::testing {

/// A graph under construction, with data for its inputs.
class TestGraph {
 public:
  explicit TestGraph(unsigned seed = 0) : random_(seed) {}
  TestGraph(const TestGraph&) = delete;
  TestGraph& operator=(const TestGraph&) = delete;

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] Site site() { return {&graph_, 0}; }
  /// Uniform in `[low, high]`.
  int64_t draw(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }

  /// A size that is `value` when the graph runs. The first input that has it must have it as a whole size.
  Size symbol(int64_t value, int64_t hint);
  [[nodiscard]] int64_t value_of(const Size& size) const { return size.evaluate(symbols_); }

  /// Whole numbers in `[low, high]`, so that sums are exact in any order.
  Tensor input(const Shape& shape, DType dtype = DType::float32, int64_t low = -3, int64_t high = 3,
               Shape strides = {});
  void output(const Tensor& value, Shape strides = {});
  void store(const Tensor& input, const Tensor& value);

  /// Compiles, runs and expects the interpreter's results exactly.
  Compiled expect_correct(Target target, int threads = 2, bool guard_front = false);
  Compiled expect_correct(int vector_bytes = 64, int threads = 2, bool guard_front = false) {
    return expect_correct(cpu::Jit(cpu::Machine::host(vector_bytes)), threads, guard_front);
  }
  /// The outputs, then the inputs that are stored to.
  [[nodiscard]] std::vector<Array> run(const Program& program, int threads, bool guard_front = false) const;

 private:
  std::mt19937 random_;
  Graph graph_;
  std::vector<Array> inputs_;
  std::vector<Shape> input_strides_;
  std::vector<int64_t> symbols_;
  std::vector<NodeId> stores_;
};

}  // namespace axfuse::testing
