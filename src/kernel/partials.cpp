#include "kernel/partials.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// A group of one nest over `shape`, whose first dimension has `first_role` and is never cut if it is reduced.
Group over(const Shape& shape, Role first_role, Loops& loops, const NestBody& body) {
  Group group = Group::of(0, nest_over(shape, first_role, loops, body), loops);
  std::erase_if(group.shared, [](const Axis& axis) { return axis.role == Role::reduced; });
  return group;
}

}  // namespace

Nest nest_over(const Shape& shape, Role first_role, Loops& loops, const NestBody& body) {
  std::vector<Axis> axes;
  std::vector<Index> at(shape.size());
  for (int k = 0; k < length(shape); ++k) {
    if (shape[k] == 1) continue;
    at[k] = Index::of(length(axes));
    axes.push_back({loops.new_axis(), shape[k], k == 0 ? first_role : Role::parallel});
  }
  NestBuilder builder(axes);
  body(builder, at);
  return std::move(builder).finish();
}

Partials make_partials(const Instr& store, const Size& count, Loops& loops) {
  const Buffer result = loops.buffers[store.buffer];
  // A long float32 sum would lose its small terms; a scatter adds in its own type, as PyTorch does.
  const bool widen = store.reduces() && store.op == Op::add && is_float(result.dtype) && loops.costs.has_float64;
  Buffer copies{widen ? DType::float64 : result.dtype, result.shape, dense_strides(result.shape, result.strides)};
  constexpr int64_t line_elements = 64;  // threads must not share a cache line
  copies.shape.insert(copies.shape.begin(), count);
  copies.strides.insert(copies.strides.begin(), ceil_div(product(result.shape), line_elements) * line_elements);
  const BufferId id = loops.add(copies);

  const auto clear = [&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(id, at,
                  builder.literal((store.reduces() ? identity : neutral)(store.op, copies.dtype), copies.dtype));
  };
  const auto merge = [&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(store.buffer, {at.begin() + 1, at.end()}, builder.load(id, copies.dtype, at),
                  store.reduces() ? Write::reduce : Write::accumulate, store.op);
  };
  return {id, over(copies.shape, Role::parallel, loops, clear), over(copies.shape, Role::reduced, loops, merge)};
}

}  // namespace axfuse
