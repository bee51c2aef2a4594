#include "target/cuda/emit.h"

#include "ir/support.h"
#include "target/cuda/body.h"
#include "target/cuda/expressions.h"

namespace axfuse::cuda {
namespace {

using Names = std::vector<std::string>;

/// Shared memory starts with the room that `team_total` needs.
int exchange_bytes(const Mapping& mapping) {
  if (mapping.team == 1 || (!mapping.columns && mapping.team <= warp)) return 0;
  return static_cast<int>(sizeof(double)) * (mapping.columns && mapping.teams() > 1 ? mapping.block : warp);
}

class Emitter {
 public:
  Emitter(const Part& part, const Mapping& mapping, const std::vector<Failure>& failures, Features features,
          const Fetches& fetches)
      : part_(part),
        mapping_(mapping),
        failures_(failures),
        memory_(code_, part, mapping, features, fetches, exchange_bytes(mapping)) {
    const int stride = team_stride();
    code_.line("const Index rank = threadIdx.x / {} % {};", stride, mapping.team);
    code_.line("const Index team = threadIdx.x / {} % {};", mapping.columns ? 1 : mapping.team, mapping.teams());
    const std::string start = code_.value("block * {}", mapping.teams() * mapping.rows.steps);
    const Points rows = batch_at(code_, {mapping.rows, "team"}, start, {Point{}});
    for (int k = 0; k < length(part.nests); ++k) {
      memory_.begin_nest(k);
      emit_nest(part.nests[k], mapping.nests[k], rows);
      memory_.end_nest();
    }
  }

  [[nodiscard]] const Fetches& fetches() const { return memory_.fetches(); }
  [[nodiscard]] PartCode result() const {
    return {code_.text(),      code_.arguments(), code_.conditions(),
            mapping_.blocks(), mapping_.block,    memory_.shared_bytes()};
  }

 private:
  /// A reducing or scanning store, with a variable for each point around its loop.
  struct Total {
    const Instr* store;
    std::string combine, identity;
    Names variables;
  };

  [[nodiscard]] int team_stride() const { return mapping_.columns ? mapping_.teams() : 1; }
  Walk outer_walk(const NestMapping& spaces) {
    return {spaces.outer, spaces.outer.threads == 1 ? "0" : code_.value("quotient(rank, {})", spaces.inner.threads)};
  }

  void emit_nest(const Nest& nest, const NestMapping& spaces, const Points& rows) {
    Body body(code_, memory_, nest, failures_);
    if (part_.lead == Part::Lead::owners) return emit_in_order(nest, spaces, body, rows.front());
    for_each_batch(code_, outer_walk(spaces), rows, [&](const Points& around) {
      std::vector<Total> totals = start_totals(nest, length(around));
      const Walk inner = inner_walk(nest, spaces.inner, body, around.front());
      for_each_batch(code_, inner, around, [&](const Points& points) {
        body.prepare(points);
        // Every thread of a team computes a value of the whole row, so none may change its inputs too early.
        if (length(nest.axes) == part_.row_axes && updates_in_place(nest)) memory_.wait_for_team();
        body.apply_effects(points);
        for (const Total& total : totals) {
          total.store->reduces() ? accumulate(total, body, points) : scan(total, inner, body, points);
        }
      });
      for (Total& total : totals) {
        if (total.store->reduces()) finish(total, inner, body, around);
      }
    });
  }

  static bool updates_in_place(const Nest& nest) {
    return std::ranges::any_of(nest.code, [&](const Instr& store) {
      return store.is_store() && std::ranges::any_of(nest.code, [&](const Instr& load) {
               return load.kind == Instr::Kind::load && load.buffer == store.buffer;
             });
    });
  }

  Walk inner_walk(const Nest& nest, const Space& space, Body& body, const Point& around) {
    Walk walk{space, space.threads == 1 ? "0" : code_.value("modulo(rank, {})", space.threads)};
    if (part_.lead == Part::Lead::chunks && !space.loops.empty()) {
      walk.chunk = around.at.at(0).text();
      walk.chunks = nest.axes[0].extent;
    }
    if (const auto limit = std::ranges::find(nest.code, Instr::Kind::limit, &Instr::kind); limit != nest.code.end()) {
      const std::string count = body.value(around, limit->operands[0]);
      walk.limit = code_.value("Index({} ? {} : 0)", both(around.active, count + " > 0"), count);
    }
    return walk;
  }

  std::vector<Total> start_totals(const Nest& nest, int count) {
    std::vector<Total> totals;
    for (const Instr& store : nest.code) {
      if (!store.reduces() && !(store.is_store() && store.write == Write::scan)) continue;
      const DType dtype = nest.code[store.operands[0]].dtype;
      Total& total =
          totals.emplace_back(Total{&store, combiner_text(store.op), literal_text(identity(store.op, dtype), dtype)});
      while (length(total.variables) < count) total.variables.push_back(code_.variable(total.identity));
    }
    return totals;
  }

  std::string combined(const Total& total, std::span<const std::string> terms) {
    if (terms.size() == 1) return terms[0];
    const std::string left = combined(total, terms.first(terms.size() / 2));
    return code_.value("{}({}, {})", total.combine, left, combined(total, terms.subspan(terms.size() / 2)));
  }

  void accumulate(const Total& total, Body& body, const Points& points) {
    const Names terms = transformed(points, [&](const Point& point) {
      const std::string term = body.value(point, total.store->operands[0]);
      return point.active.empty() ? term : code_.value("{} ? {} : {}", point.active, term, total.identity);
    });
    const size_t each = terms.size() / total.variables.size();
    for (size_t k = 0; k < total.variables.size(); ++k) {
      code_.line("{0} = {1}({0}, {2});", total.variables[k], total.combine,
                 combined(total, std::span(terms).subspan(k * each, each)));
    }
  }

  void finish(Total& total, const Walk& inner, Body& body, Points around) {
    if (inner.space.threads > 1) {
      for (const std::string& variable : total.variables) {
        code_.line("{0} = team_total<{1}, {2}>({3}, {0}, shared);", variable, inner.space.threads, team_stride(),
                   total.combine);
      }
      for (Point& point : around) point.active = both(point.active, inner.rank + " == 0");
    }
    body.store(*total.store, around, total.variables);
  }

  void scan(const Total& total, const Walk& inner, Body& body, const Points& points) {
    // Points that are not active come last, so they change no other.
    Names running =
        transformed(points, [&](const Point& point) { return body.value(point, total.store->operands[0]); });
    const int lanes = inner.space.lanes();
    for (int first = 0; first < length(points); first += lanes) {
      const std::span own = std::span(running).subspan(first, lanes);
      for (int k = 1; k < lanes; ++k) own[k] = code_.value("{}({}, {})", total.combine, own[k - 1], own[k]);
      const std::string& carry = total.variables[first / (lanes * inner.space.steps)];
      const std::string before = code_.variable(
          fmt::format("team_prefix<{}>({}, {}, {})", inner.space.threads, total.combine, own.back(), carry));
      for (std::string& value : own) value = code_.value("{}({}, {})", total.combine, before, value);
    }
    body.store(*total.store, points, running);
  }

  /// A warp looks through all sources, 32 at a time, and takes those whose destination it owns in order.
  void emit_in_order(const Nest& nest, const NestMapping& spaces, Body& body, const Point& row) {
    for_each_batch(code_, {{spaces.inner.loops, warp}, "rank"}, {row}, [&](const Points& sources) {
      Point source = sources.front();
      for (const Loop& loop : spaces.outer.loops) source.at[loop.axis] = {"0"};
      const std::string owned = fmt::format("owner_of({}, {}) == {}", body.offset(nest.code.back(), source),
                                            code_.index(nest.axes[0].extent), row.at.at(0).text());
      code_.block(fmt::format("for (u32 left = __ballot_sync(whole_warp, {}); left != 0; left &= left - 1)",
                              both(source.active, owned)),
                  [&] {
                    Point chosen{row.at};
                    for (const Loop& loop : spaces.inner.loops) {
                      chosen.at[loop.axis] = {code_.value("__shfl_sync(whole_warp, Index({}), __ffs(left) - 1)",
                                                          source.at.at(loop.axis).text())};
                    }
                    for_each_batch(code_, outer_walk(spaces), {chosen}, [&](const Points& points) {
                      body.prepare(points);
                      body.apply_effects(points);
                    });
                  });
    });
  }

  const Part& part_;
  const Mapping& mapping_;
  const std::vector<Failure>& failures_;
  Code code_;
  Memory memory_;
};

}  // namespace

PartCode emit(const Part& part, const std::vector<Failure>& failures, Features features, int block) {
  const Mapping mapping = map_to_threads(part, features, block);
  const Fetches none(part.nests.size());
  const Emitter trial(part, mapping, failures, features, none);
  // Only a first pass shows which values later nests find in registers.
  if (part.nests.size() == 1) return trial.result();
  return Emitter(part, mapping, failures, features, trial.fetches()).result();
}

}  // namespace axfuse::cuda
