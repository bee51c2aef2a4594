#include "target/ascend/transfers.h"

#include "ir/support.h"
#include "target/ascend/scalar_unit.h"

namespace axfuse::ascend {
namespace {

/// A load or store along the axes of its tile.
class TileAccess {
 public:
  TileAccess(Values& values, const Instr& instr, Span span)
      : values_(values), builder_(values.builder), instr_(instr), offset_(instr.indices[0]), span_(std::move(span)) {}

  std::optional<Operand> load() {
    const std::optional<std::string> name = place();
    std::optional<Operand> tile = name ? builder_.recall(instr_.buffer, *name) : std::nullopt;
    if (tile) return tile;
    if (has_contiguous_rows()) {
      tile = builder_.new_tile(instr_.dtype, values_.frame_of(span_));
      move_rows(*tile);
    } else if (std::optional<TileAccess> turned = transposed()) {
      tile = builder_.transpose(turned->load().value(), values_.frame_of(span_));
    } else if (!values_.is_read_only(instr_.buffer)) {
      const Operand spread = new_spread_tile();
      move_elements(spread);
      tile = builder_.new_tile(instr_.dtype, values_.frame_of(span_));
      ScalarUnit scalar(values_, span_);
      scalar.assign(*tile, scalar.position_in(*tile, span_), scalar.read_at(spread, spread_position(scalar, *tile)));
    }
    if (tile && name) builder_.remember(instr_.buffer, *name, *tile);
    return tile;
  }

  void store(const Operand& tile) {
    builder_.forget(instr_.buffer);
    if (has_contiguous_rows()) {
      move_rows(tile);
    } else if (std::optional<TileAccess> turned = transposed()) {
      turned->store(builder_.transpose(tile, values_.frame_of(turned->span_)));
    } else {
      const Operand spread = new_spread_tile();
      ScalarUnit scalar(values_, span_);
      scalar.assign(spread, spread_position(scalar, tile), scalar.read(tile, span_));
      move_elements(spread);
    }
    if (const std::optional<std::string> name = place(); name && instr_.write != Write::combine)
      builder_.remember(instr_.buffer, *name, tile);
  }

  [[nodiscard]] bool has_contiguous_rows() const {
    return span_.empty() || (is_linear_along(span_.back()) && offset_.coefficient(span_.back()) == 1);
  }

 private:
  [[nodiscard]] bool is_linear_along(int axis) const { return is_linear(values_.nest, values_.varies, offset_, axis); }

  /// A text that is the same for accesses to the same elements in the same arrangement, in any nest of the part.
  [[nodiscard]] std::optional<std::string> place() const {
    std::string text = offset_.offset.text();
    for (const auto& [ref, coefficient] : offset_.terms) {
      if (ref >= length(values_.nest.axes)) return std::nullopt;
      text += fmt::format(" + {} * {}", values_.cursors[ref].origin, coefficient.text());
    }
    for (const int axis : span_) {
      text += fmt::format(", {} of {} by {}", values_.cursors[axis].count, values_.tiling.sizes[axis],
                          offset_.coefficient(axis).text());
    }
    return text;
  }

  /// The access with rows and columns exchanged, if that makes its rows contiguous.
  [[nodiscard]] std::optional<TileAccess> transposed() const {
    const auto fits = [&](int axis) { return values_.tiling.sizes[axis] % transposed_side == 0; };
    if (std::ranges::count_if(span_, fits) != 2 || byte_size(instr_.dtype) == 8) return std::nullopt;
    const TileAccess turned(values_, instr_, {span_[1], span_[0]});
    return turned.has_contiguous_rows() ? std::optional(turned) : std::nullopt;
  }

  /// A transfer starts at a block of the unified buffer, so single elements each need a block.
  Operand new_spread_tile() {
    const Frame frame = values_.frame_of(span_);
    return builder_.new_tile(instr_.dtype,
                             {std::max(frame.rows * frame.columns, 2), block_bytes / byte_size(instr_.dtype)});
  }

  [[nodiscard]] std::string spread_position(const ScalarUnit& scalar, const Operand& tile) const {
    return fmt::format("({}) * {}", scalar.position_in(tile, span_), block_bytes / byte_size(instr_.dtype));
  }

  void move_elements(const Operand& spread) {
    move(spread, Transfer::Grain::element, span_, std::to_string(values_.frame_of(span_).columns));
  }

  void move_rows(const Operand& tile) {
    if (span_.size() < 2) return move(tile, Transfer::Grain::tile, {}, "0");
    if (!is_linear_along(span_[0]) || is_ordered()) return move(tile, Transfer::Grain::row, {span_[0]}, "0");
    move(tile, Transfer::Grain::tile, {}, builder_.number(offset_.coefficient(span_[0])));
  }

  [[nodiscard]] bool is_ordered() const { return instr_.is_store() && values_.nest.has(Role::scattered); }

  void move(const Operand& tile, Transfer::Grain grain, const Span& counted, const std::string& pitch) {
    ScalarUnit scalar(values_, counted);
    ScalarCode offset = scalar.code_for(scalar.sum(offset_));
    const bool adds = instr_.is_store() && instr_.write == Write::combine;
    builder_.add(Transfer{instr_.is_store() ? Pipe::store : Pipe::load, adds ? tile : tile.as(bits_of(tile.dtype)),
                          instr_.buffer, builder_.pointer(instr_.buffer, instr_.dtype, offset_.offset), grain,
                          std::move(offset), pitch, values_.frame_of(span_).valid, adds, is_ordered()});
  }

  Values& values_;
  TileBuilder& builder_;
  const Instr& instr_;
  const Index& offset_;
  Span span_;
};

}  // namespace

std::optional<Operand> load(Values& values, Ref ref) {
  return TileAccess(values, values.nest.code[ref], values.span_of(ref)).load();
}

bool moves_rows(Values& values, Ref ref) {
  return TileAccess(values, values.nest.code[ref], values.span_of(ref)).has_contiguous_rows();
}

void store(Values& values, const Instr& instr, const Span& span, Operand tile) {
  TileAccess(values, instr, span).store(tile);
}

}  // namespace axfuse::ascend
