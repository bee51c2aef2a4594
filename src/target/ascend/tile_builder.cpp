#include "target/ascend/tile_builder.h"

#include "ir/support.h"
#include "target/ascend/expressions.h"

namespace axfuse::ascend {
namespace {

int whole_blocks(int count) { return (count + block_bytes - 1) / block_bytes * block_bytes; }

constexpr DType as_number(DType dtype) { return dtype == DType::boolean ? DType::uint8 : dtype; }

}  // namespace

std::string TileBuilder::parameter(const LaunchArgument& wanted) {
  add_unique(program_.parameters, wanted);
  return fmt::format("p{}", position_of(program_.parameters, wanted));
}

std::string TileBuilder::number(const Size& size) {
  if (!size.is_static()) return parameter({-1, size});
  const int64_t value = size.constant();
  return value == static_cast<int32_t>(value) ? std::to_string(value) : literal_text(value, DType::int64);
}

std::string TileBuilder::pointer(BufferId buffer, DType dtype, const Size& offset) {
  return parameter({buffer, offset * byte_size(dtype)});
}

Operand TileBuilder::new_tile(DType dtype, const Frame& frame) {
  // A vector has the same length in every type, so that flat instructions can convert it.
  const int columns = frame.rows == 1 ? whole_blocks(frame.columns) : frame.columns;
  program_.tiles.push_back({frame.rows, columns * byte_size(dtype)});
  return {length(program_.tiles) - 1, dtype};
}

Operand TileBuilder::new_tile_like(const Operand& other, DType dtype) {
  return new_tile(dtype, {program_.tiles[other.tile].rows, program_.columns(other)});
}

void TileBuilder::open_loop(const std::string& first, const Size& count, const std::string& step,
                            const std::function<std::vector<std::string>(const std::string&)>& define) {
  if (held_.empty()) program_.tasks = count;
  add(Loop{loop_count_, first, number(count), step, define(fmt::format("i{}", loop_count_))});
  ++loop_count_;
  held_.emplace_back();
}

void TileBuilder::close_loop() {
  add(EndLoop{});
  held_.pop_back();
}

Operand TileBuilder::compute(Opcode opcode, const std::vector<Operand>& operands, std::string immediate) {
  const Operand result = new_tile_like(operands.back(), operands.back().dtype);
  add(Compute{opcode, result, operands, {.value = std::move(immediate)}});
  return result;
}

Operand TileBuilder::fill(DType dtype, const Frame& frame, ScalarCode value) {
  const Operand result = new_tile(dtype, frame);
  add(Compute{Opcode::texpands, result.as(dtype == DType::float32 ? dtype : bits_of(dtype)), {}, std::move(value)});
  return result;
}

Operand TileBuilder::fill(DType dtype, const Frame& frame, Literal value) {
  const DType filled = arithmetic_type(dtype);
  return convert(fill(filled, frame, ScalarCode{.value = literal_text(value, filled)}), dtype);
}

Operand TileBuilder::convert(Operand value, DType dtype) {
  while (as_number(value.dtype) != as_number(dtype)) {
    const Operand next = new_tile_like(value, as_number(waypoint(value.dtype, dtype).value_or(dtype)));
    const bool truncates = is_float(value.dtype) && !is_float(next.dtype);
    const bool is_exact = byte_size(next.dtype) > byte_size(value.dtype) || !(is_float(next.dtype) || truncates);
    const char* rounding = truncates ? "TRUNC" : (is_exact ? "NONE" : "RINT");
    add(Compute{Opcode::tcvt,
                next,
                {value.as(as_number(value.dtype))},
                {.value = fmt::format("RoundMode::CAST_{}", rounding)}});
    value = next;
  }
  return value.as(dtype);
}

Operand TileBuilder::compare(const Operand& a, const Operand& b, std::string_view mode) {
  const Operand mask = new_tile(DType::uint8, {1, program_.elements(a) / 8});
  add(Compute{Opcode::tcmp, mask, {a, b}, {.value = fmt::format("CmpMode::{}", mode)}});
  return mask;
}

Operand TileBuilder::select(const Operand& mask, const Operand& a, const Operand& b) {
  const Operand result = new_tile_like(a, a.dtype);
  add(Compute{Opcode::tsel, result, {mask, a, b}, {}, {}, new_tile(DType::uint8, {}).tile});
  return result;
}

Operand TileBuilder::expand(const Operand& vector, const Frame& frame, bool along_rows) {
  const DType bits = bits_of(vector.dtype);
  const Operand result = new_tile(vector.dtype, frame);
  add(Compute{
      along_rows ? Opcode::trowexpand : Opcode::tcolexpand, result.as(bits), {vector.as(bits)}, {}, frame.valid});
  return result;
}

Operand TileBuilder::transpose(const Operand& value, const Frame& frame) {
  const DType bits = bits_of(value.dtype);
  const Operand result = new_tile(value.dtype, frame);
  add(Compute{Opcode::ttrans, result.as(bits), {value.as(bits)}, {}, {}, new_tile(bits, frame).tile});
  return result;
}

Operand TileBuilder::reduce(Op combiner, const Operand& value, const Frame& frame, bool along_rows) {
  const auto choose = [&](Opcode sum, Opcode max, Opcode min) {
    return combiner == Op::add ? sum : (combiner == Op::max ? max : min);
  };
  const Operand result = new_tile(value.dtype, {1, along_rows ? frame.rows : frame.columns});
  Compute step{choose(Opcode::tcolsum, Opcode::tcolmax, Opcode::tcolmin), result, {value}, {}, frame.valid};
  if (along_rows) {
    step.opcode = choose(Opcode::trowsum, Opcode::trowmax, Opcode::trowmin);
    step.work = new_tile(value.dtype, frame).tile;
  }
  add(std::move(step));
  return result;
}

std::optional<Operand> TileBuilder::recall(BufferId buffer, const std::string& place) const {
  for (const auto& in_loop : held_) {
    if (const auto found = in_loop.find({buffer, place}); found != in_loop.end()) return found->second;
  }
  return std::nullopt;
}

void TileBuilder::remember(BufferId buffer, const std::string& place, const Operand& tile) {
  held_.back()[{buffer, place}] = tile;
}

void TileBuilder::forget(BufferId buffer) {
  for (auto& in_loop : held_) std::erase_if(in_loop, [&](const auto& entry) { return entry.first.first == buffer; });
}

}  // namespace axfuse::ascend
