#include "target/ascend/translate.h"

#include "ir/support.h"
#include "target/ascend/allocate.h"
#include "target/ascend/legalize.h"
#include "target/ascend/races.h"
#include "target/ascend/scalar_unit.h"
#include "target/ascend/totals.h"
#include "target/ascend/transfers.h"
#include "target/ascend/verify.h"

namespace axfuse::ascend {
namespace {

constexpr int largest_tile = 8192;

class Translator {
 public:
  Translator(const Part& part, int elements) : part_(part), tilings_(choose_tilings(part, elements)) {
    for (const Nest& nest : part.nests) {
      for (const Instr& instr : filtered(nest.code, std::mem_fn(&Instr::is_store))) stored_.insert(instr.buffer);
    }
  }

  TileProgram run() && {
    cursors_.resize(part_.row_axes);
    open_loop(part_.nests[0], tilings_[0], count_to(part_.row_axes), "core", "cores");
    for (int k = 0; k < length(part_.nests); ++k) add_nest(part_.nests[k], tilings_[k]);
    builder_.close_loop();
    return std::move(builder_).finish();
  }

 private:
  /// One loop over the tiles of some axes. Returns false, and opens none, if one tile always covers them.
  bool open_loop(const Nest& nest, const Tiling& tiling, const std::vector<int>& axes, const std::string& first,
                 const std::string& step) {
    const Shape counts = transformed(axes, [&](int k) { return ceil_div(nest.axes[k].extent, tiling.sizes[k]); });
    const auto place_cursors = [&](const std::string& counter) {
      std::vector<std::string> definitions;
      for (int k = 0; k < length(axes); ++k) {
        const std::string extent = builder_.number(nest.axes[axes[k]].extent);
        const int size = tiling.sizes[axes[k]];
        Cursor& cursor = cursors_[axes[k]] = {"0", counts[k] == 1 ? extent : "1"};
        if (counts[k] == 1) continue;
        cursor.origin = fmt::format("{}_at{}", counter, k);
        const std::string inside = builder_.number(product({counts.begin() + k + 1, counts.end()}));
        definitions.push_back(fmt::format("const int64_t {} = {} / {} % {} * {};", cursor.origin, counter, inside,
                                          builder_.number(counts[k]), size));
        if (size == 1) continue;
        cursor.count = fmt::format("{}_count{}", counter, k);
        definitions.push_back(
            fmt::format("const int {} = op_min<int64_t>({} - {}, {});", cursor.count, extent, cursor.origin, size));
      }
      return definitions;
    };
    const bool loops = product(counts) != 1 || first != "0";
    if (loops) {
      builder_.open_loop(first, product(counts), step, place_cursors);
    } else {
      place_cursors("");
    }
    return loops;
  }

  void add_nest(const Nest& nest, const Tiling& tiling) {
    cursors_.resize(part_.row_axes);
    cursors_.resize(nest.axes.size());
    std::vector<int> kept;
    std::vector<int> reduced;
    for (int axis = part_.row_axes; axis < length(nest.axes); ++axis)
      (nest.axes[axis].role == Role::reduced ? reduced : kept).push_back(axis);

    const bool loops_over_kept = open_loop(nest, tiling, kept, "0", "1");
    Values outside(builder_, nest, tiling, cursors_, stored_);
    std::vector<Total> totals;
    for (const Instr& instr : nest.code) {
      if (instr.reduces()) totals.emplace_back(outside, instr);
    }
    const bool in_chunks = part_.lead == Part::Lead::chunks;
    const bool loops_over_reduced = open_loop(nest, tiling, reduced, in_chunks ? cursors_[0].origin : "0",
                                              in_chunks ? builder_.number(nest.axes[0].extent) : "1");
    add_body(Values(builder_, nest, tiling, cursors_, stored_), totals);
    if (loops_over_reduced) builder_.close_loop();
    for (const Total& total : totals) total.finish(outside);
    if (loops_over_kept) builder_.close_loop();
  }

  /// Loads come first and stores last, so that the pipes meet seldom and overlap the most.
  void add_body(Values values, const std::vector<Total>& totals) {
    const Nest& nest = values.nest;
    for (const Ref ref : loads_for_vectors(values)) values.tile(ref);
    for (const Total& total : totals) total.add(values);
    std::vector<std::pair<const Instr*, Operand>> results;
    for (const Instr& instr : nest.code) {
      if (instr.kind == Instr::Kind::check) add_check(values, instr);
      if (instr.is_store() && !instr.reduces())
        results.emplace_back(&instr, values.tile(instr.operands[0], values.tiling.span));
    }
    for (const auto& [instr, tile] : results) store(values, *instr, values.tiling.span, tile);
  }

  /// The loads that come in rows and feed vector instructions or stores.
  static std::vector<Ref> loads_for_vectors(Values& values) {
    const std::vector<Instr>& code = values.nest.code;
    std::vector<bool> as_tile(code.size());
    for (Ref ref = length(code) - 1; ref >= 0; --ref) {
      const bool is_real = is_float(code[ref].dtype);
      if (!(code[ref].is_store() && (is_real || !code[ref].reduces())) &&
          !(as_tile[ref] && values.has_instruction(ref)))
        continue;
      for (const Ref operand : code[ref].operands) as_tile[operand] = true;
    }
    return filtered(count_to(length(code)), [&](Ref ref) {
      return as_tile[ref] && code[ref].kind == Instr::Kind::load && !values.span_of(ref).empty() &&
             moves_rows(values, ref);
    });
  }

  static void add_check(Values& values, const Instr& check) {
    const AxisSet varies = values.varies[check.operands[0]] | values.varies[check.operands[1]];
    ScalarUnit scalar(values, filtered(values.tiling.span, [&](int axis) { return varies[axis]; }));
    const std::string bad = scalar.value(check.operands[0]);
    scalar.run(
        fmt::format("if ({}) fail({}, {});", bad, check.indices[0].offset.constant(), scalar.value(check.operands[1])));
  }

  const Part& part_;
  std::vector<Tiling> tilings_;
  std::set<BufferId> stored_;
  std::vector<Cursor> cursors_;  ///< by the axes of the current nest
  TileBuilder builder_;
};

/// A scratch buffer that every reader found in a tile needs no memory.
void drop_unread_stores(TileProgram& program, const Part& part) {
  std::set<BufferId> unread;
  for (const auto& [buffer, elements] : part.scratch) unread.insert(buffer);
  for (const Step& step : program.steps) {
    const auto* transfer = std::get_if<Transfer>(&step);
    if (transfer != nullptr && transfer->pipe == Pipe::load) unread.erase(transfer->buffer);
  }
  std::erase_if(program.steps, [&](const Step& step) {
    const auto* transfer = std::get_if<Transfer>(&step);
    return transfer != nullptr && unread.contains(transfer->buffer);
  });
  // Steps name the parameters by their positions, which must therefore stay.
  for (LaunchArgument& parameter : program.parameters) {
    if (unread.contains(parameter.buffer)) parameter = {};
  }
}

}  // namespace

TileProgram translate(Part part) {
  for (Nest& nest : part.nests) nest = legalize(nest);
  for (int elements = largest_tile;; elements /= 2) {
    TileProgram program = Translator(part, elements).run();
    drop_unread_stores(program, part);
    if (allocate(program) > usable_bytes && elements > 1) continue;
    synchronize(program);
    verify(program);
    return program;
  }
}

}  // namespace axfuse::ascend
