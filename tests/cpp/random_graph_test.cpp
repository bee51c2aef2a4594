// Random graphs against the interpreter, at every vector width, with guard pages around every tensor.

#include <gtest/gtest.h>

#include <cstdlib>

#include "ir/support.h"
#include "lower/selection.h"
#include "test_graph.h"

namespace axfuse::testing {
namespace {

class RandomGraph {
 public:
  /// Unless scatters are `ordered`, none overwrites, since any of the sources could then win.
  explicit RandomGraph(unsigned seed, bool ordered = true) : g_(seed), symbolic_(seed % 3 == 0), ordered_(ordered) {}

  TestGraph& build() {
    const int64_t budget = pick<int64_t>({300, 6'000, 70'000});
    Shape shape;
    for (int64_t rank = g_.draw(1, 3); rank > 0; --rank) {
      shape.insert(shape.begin() + g_.draw(0, length(shape)), new_size(budget / g_.value_of(product(shape))));
    }
    // Symbols are read off whole sizes of the first input.
    const Tensor first = g_.input(shape, dtype_);
    Tensor x = first;
    for (int64_t steps = g_.draw(2, 7); steps > 0; --steps) {
      const Tensor next = step(x);
      if (g_.value_of(product(next.shape())) > 2 * budget) continue;
      x = next;
      if (g_.draw(0, 6) == 0) g_.output(x);
    }
    g_.output(x, shuffled_strides(x.shape()));
    if (x.shape() == first.shape()) g_.store(first, x);
    return g_;
  }

 private:
  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[g_.draw(0, length(items) - 1)];
  }

  int64_t size_up_to(int64_t limit) {
    const std::vector<int64_t> sizes = {1, 2, 3, 4, 7, 8, 12, 16, 19, 33, 64, 100, 515, 3000, 20'000, 66'000};
    std::vector<int64_t> fitting = filtered(sizes, [&](int64_t size) { return size <= std::max<int64_t>(limit, 1); });
    if (g_.draw(0, 1) == 0 && fitting.size() > 2) fitting.erase(fitting.begin(), fitting.end() - 2);
    return pick(fitting);
  }

  /// A symbol's hint is often far from its value, as when a program is compiled at one size and called at another.
  Size new_size(int64_t limit) {
    const int64_t value = size_up_to(limit);
    return symbolic_ && g_.draw(0, 2) > 0 ? g_.symbol(value, g_.draw(0, 1) == 0 ? value : size_up_to(3000)) : value;
  }

  std::vector<int> permutation(int count) {
    std::vector<int> order = count_to(count);
    for (int k = 1; k < count; ++k) std::swap(order[k], order[g_.draw(0, k)]);
    return order;
  }

  Shape shuffled_strides(const Shape& shape) {
    const std::vector<int> order = g_.draw(0, 1) == 0 ? count_to(length(shape)) : permutation(length(shape));
    const Shape dense = contiguous_strides(transformed(order, [&](int k) { return shape[k]; }));
    return transformed(count_to(length(shape)), [&](int k) { return dense[position_of(order, k)]; });
  }

  Tensor data(const Shape& shape) { return g_.input(shape, dtype_, -3, 3, shuffled_strides(shape)); }
  static Tensor small(const Tensor& x) { return minimum(maximum(x, -3), 3); }

  Selection selection(const Tensor& x, int axis) {
    const int64_t rows = g_.value_of(x.size(axis));
    const Shape shape = with_size(x.shape(), axis, size_up_to(140'000 * rows / g_.value_of(product(x.shape()))));
    const bool wraps = g_.draw(0, 3) == 0;
    const Shape distinct = g_.draw(0, 2) == 0 ? shape : with_size(Shape(x.rank(), 1), axis, shape[axis]);
    return along_one_axis(axis, g_.input(distinct, DType::int64, wraps ? -rows : 0, rows - 1), wraps, shape);
  }

  Tensor reshaped(const Tensor& x, int axis) {
    Shape shape = x.shape();
    if (const auto half = exact_div(shape[axis], 4); half && g_.draw(0, 1) == 0) {
      shape[axis] = 4;
      shape.insert(shape.begin() + axis + g_.draw(0, 1), *half);
    } else if (axis > 0 && g_.draw(0, 1) == 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      std::swap(shape[axis], shape.back());
    }
    return x.reshape(shape);
  }

  Tensor step(const Tensor& x) {
    const int axis = static_cast<int>(g_.draw(0, x.rank() - 1));
    const Size size = x.size(axis);
    const Op combiner = pick<Op>({Op::add, Op::add, Op::max, Op::min});
    std::vector<int> axes = {axis};
    if (g_.draw(0, 2) == 0) add_unique(axes, static_cast<int>(g_.draw(0, x.rank() - 1)));
    switch (g_.draw(0, 14)) {
      case 0:
        return small(x * data(x.shape()));
      case 1:
        return x + data(with_size(x.shape(), axis, 1));
      case 2:
        return x.permute(permutation(x.rank()));
      case 3:
        return reshaped(x, axis);
      case 4:
        return x.slice(axis, 0, ceil_div(size, 2), 2);
      case 5:
        return x - x.slice(axis, size - 1, size, -1);
      case 6:
        return small(x).reduce(combiner, axes);
      case 7:
      case 8:
        return x - small(x).reduce(combiner, axes);
      case 9:
        return concat({x * 2, data(with_size(x.shape(), axis, size_up_to(8)))}, axis);
      case 10:
        return x.derive(Scan{combiner, axis}, {small(x).id()}, dtype_, x.shape());
      case 11:
        return gather(x, selection(x, axis));
      case 12: {
        const Selection targets = selection(x, axis);
        return scatter(x, targets, data(targets.shape) * 2,
                       g_.draw(0, 3) == 0 && ordered_ ? std::nullopt : std::optional(combiner));
      }
      case 13: {
        const int64_t rows = g_.value_of(x.size(0));
        const Shape count = {size_up_to(2 * rows)};
        const int64_t longest = std::min<int64_t>(rows, 9);
        const Tensor starts = g_.input(count, DType::int64, 0, rows - longest);
        const Tensor counts = g_.input(count, DType::int64, 0, longest);
        return x.derive(Segments{combiner}, {small(x).id(), starts.id(), counts.id()}, dtype_,
                        with_size(x.shape(), 0, count[0]));
      }
      default: {
        IndexMap region = identity_map(x.rank());
        region[axis].steps[axis] = 2;
        const Tensor patch = x.slice(axis, 0, ceil_div(size, 2)) + 1;
        return x.derive(Overlay{region}, {x.id(), patch.id()}, dtype_, x.shape());
      }
    }
  }

  TestGraph g_;
  bool symbolic_;
  bool ordered_;
  DType dtype_ =
      pick<DType>({DType::float32, DType::float32, DType::float32, DType::float64, DType::int64, DType::int16});
};

/// Calls `test` with the seeds of one `share` of the graphs that are asked for.
template <typename Test>
void for_each_seed(int share, Test test) {
  const char* asked = std::getenv("AXFUSE_RANDOM_GRAPHS");
  const int count = (asked == nullptr ? 300 : std::stoi(asked)) / share;
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    test(seed);
  }
}

TEST(RandomGraphs, MatchTheInterpreter) {
  for_each_seed(
      1, [](int seed) { RandomGraph(seed).build().expect_correct(16 << (seed / 3 % 3), 1 + seed % 4, seed % 5 == 0); });
}

TEST(RandomGraphs, MatchTheInterpreterWhenResultsBypassATinyCache) {
  for_each_seed(2, [](int seed) {
    cpu::Machine machine = cpu::Machine::host(16 << (seed % 3));
    machine.streaming_traffic = 4096;
    RandomGraph(100'000 + seed).build().expect_correct(cpu::Jit(machine), 1 + seed % 2, seed % 5 == 0);
  });
}

TEST(RandomGraphs, MatchTheInterpreterAsEmulatedCuda) {
  for_each_seed(5, [](int seed) {
    const bool ordered = seed % 4 == 1;
    const cuda::Gpu gpu({CUDA_EMULATOR, CUDA_EMULATOR, 0, seed % 7 == 0 ? 80 : 90, ordered});
    RandomGraph(seed, ordered).build().expect_correct(gpu, 1, seed % 2 == 0);
  });
}

}  // namespace
}  // namespace axfuse::testing
