#include "export/plain_host.h"

#include <cstring>

namespace axfuse {
namespace {

constexpr std::string_view view_operator = "view";
constexpr std::string_view nonzero_operator = "aten::nonzero";
constexpr std::string_view item_operator = "aten::_local_scalar_dense";

PlainObject allocated(DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  const auto block = std::make_shared<Block>();
  TensorView tensor{nullptr, dtype, sizes, strides};
  tensor.data = block->reserve(tensor.span() * byte_size(dtype));
  PlainObject object = PlainObject::borrowing(tensor);
  object.owner = block;
  return object;
}

/// Calls `visit(position)` for the start of each row along the last axis, in row-major order.
template <typename Visit>
void for_each_row(const PlainObject& tensor, Visit visit) {
  std::vector<int64_t> position(tensor.sizes.size());
  for (int axis = 0; tensor.view().elements() > 0 && axis >= 0;) {
    visit(position);
    for (axis = length(position) - 2; axis >= 0 && ++position[axis] == tensor.sizes[axis]; --axis) position[axis] = 0;
  }
}

/// One row of a tensor. A 0-d tensor has one row of one element.
struct Row {
  Row(const PlainObject& tensor, const std::vector<int64_t>& position)
      : bytes(byte_size(tensor.dtype)),
        count(position.empty() ? 1 : tensor.sizes.back()),
        step(position.empty() ? 0 : tensor.strides.back() * bytes),
        first(tensor.data +
              bytes * std::inner_product(position.begin(), position.end(), tensor.strides.begin(), int64_t{0})) {}

  int64_t bytes, count, step;
  std::byte* first;
};

void copy_elements(const PlainObject& from, const PlainObject& to) {
  for_each_row(from, [&](const std::vector<int64_t>& position) {
    const Row source(from, position);
    const Row target(to, position);
    for (int64_t k = 0; k < source.count; ++k)
      std::memcpy(target.first + k * target.step, source.first + k * source.step, source.bytes);
  });
}

/// The positions of the true elements, one axis after another, as PyTorch lays them out.
PlainObject nonzero(const PlainObject& mask) {
  require(mask.dtype == DType::boolean && !mask.sizes.empty(), "nonzero takes a mask");
  int64_t count = 0;
  const auto for_each_true = [&](auto visit) {
    for_each_row(mask, [&](const std::vector<int64_t>& position) {
      const Row row(mask, position);
      for (int64_t k = 0; k < row.count; ++k) {
        if (row.first[k * row.step] != std::byte{0}) visit(position, k);
      }
    });
  };
  for_each_true([&](const std::vector<int64_t>&, int64_t) { ++count; });
  const int64_t rank = length(mask.sizes);
  PlainObject result = allocated(DType::int64, std::array{count, rank}, std::array{int64_t{1}, count});
  auto* next = reinterpret_cast<int64_t*>(result.data);
  for_each_true([&](const std::vector<int64_t>& position, int64_t last) {
    for (int64_t axis = 0; axis < rank; ++axis) next[axis * count] = axis + 1 < rank ? position[axis] : last;
    ++next;
  });
  return result;
}

/// `geometry` is the sizes, the strides and the offset.
PlainObject view_of(PlainObject base, const std::vector<int64_t>& geometry) {
  require(geometry.size() % 2 == 1 && std::ranges::min(geometry) >= 0, "a view has sizes, strides and an offset");
  const auto strides = geometry.begin() + length(geometry) / 2;
  base.sizes.assign(geometry.begin(), strides);
  base.strides.assign(strides, geometry.end() - 1);
  if (base.view().elements() == 0) return base;
  const int64_t room = (base.storage.data() + base.storage.size() - base.data) / byte_size(base.dtype);
  require(geometry.back() <= room - base.view().span(), "a view stays inside its storage");
  base.data += geometry.back() * byte_size(base.dtype);
  return base;
}

PlainObject integer_in(const PlainObject& tensor) {
  require(tensor.dtype == DType::int64 && tensor.view().elements() == 1, "an integer comes from one int64");
  return {.integer = *reinterpret_cast<const int64_t*>(tensor.data)};
}

}  // namespace

PlainObject PlainObject::borrowing(const TensorView& tensor) {
  auto* data = static_cast<std::byte*>(tensor.data);
  return {nullptr,
          {data, static_cast<size_t>(tensor.span() * byte_size(tensor.dtype))},
          data,
          tensor.dtype,
          {tensor.sizes.begin(), tensor.sizes.end()},
          {tensor.strides.begin(), tensor.strides.end()}};
}

PlainObject PlainObject::of_weight(const Node& input, std::byte* data) {
  return borrowing({data, input.dtype, constants(input.shape), constants(input.host_value()->strides)});
}

bool PlainHost::can_run(std::string_view op, const Node& external, const Graph& graph) {
  const HostValue* operand = external.operands.size() == 1 ? graph[external.operands[0]].host_value() : nullptr;
  if (external.operands.size() != 1 || (operand != nullptr && operand->kind != HostValue::Kind::tensor)) return false;
  const DType dtype = graph[external.operands[0]].dtype;
  return op == view_operator || (op == nonzero_operator && dtype == DType::boolean) ||
         (op == item_operator && dtype == DType::int64);
}

void* PlainHost::allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                          std::span<const int64_t> strides) {
  return (objects[object] = allocated(dtype, sizes, strides)).data;
}

void* PlainHost::conform(NodeId object, DType dtype, std::span<const int64_t> strides) {
  const PlainObject given = objects[object];
  require(given.dtype == dtype, "a tensor has the type that it was traced with");
  void* data = allocate(object, dtype, given.sizes, strides);
  copy_elements(given, objects[object]);
  return data;
}

void* PlainHost::conform_written(NodeId object, DType dtype, std::span<const int64_t> strides) {
  const PlainObject given = objects[object];
  void* data = conform(object, dtype, strides);
  stand_ins_.emplace_back(objects[object], given);
  return data;
}

void PlainHost::write_back() const {
  for (const auto& [stand_in, given] : stand_ins_) copy_elements(stand_in, given);
}

void PlainHost::call(int external, std::span<const NodeId> operands, std::span<const int64_t> symbols, NodeId result) {
  const ForeignCall& call = frozen_->calls[external];
  require(operands.size() == 1, "the plain host lacks an operator");
  const PlainObject& operand = objects[operands[0]];
  if (call.op == view_operator) {
    objects[result] =
        view_of(operand, transformed(call.sizes, [&](const Size& size) { return size.evaluate(symbols); }));
  } else {
    objects[result] = call.op == nonzero_operator ? nonzero(operand) : integer_in(operand);
  }
}

}  // namespace axfuse
