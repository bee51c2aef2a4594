#include "target/ascend/tiling.h"

#include "ir/support.h"
#include "target/ascend/instructions.h"
#include "target/ascend/parts.h"

namespace axfuse::ascend {
namespace {

/// Shorter transfers cost as much as this long.
constexpr int least_elements = 1024;
/// The columns of a tile whose rows are combined. More would leave too few tasks.
constexpr int combined_columns = 256;

int rounded_up(double count, int multiple) { return static_cast<int>(std::ceil(count / multiple)) * multiple; }

/// For each axis, the elements that are read or written contiguously along it. A store counts double.
std::vector<double> contiguous_traffic(const Nest& nest) {
  const std::vector<AxisSet> varies = dependences(nest);
  std::vector<double> traffic(nest.axes.size());
  for (const Instr& access : filtered(nest.code, std::mem_fn(&Instr::touches_memory))) {
    for (int axis = 0; axis < length(traffic); ++axis) {
      if (access.indices[0].coefficient(axis) == 1 && is_linear(nest, varies, access.indices[0], axis))
        traffic[axis] += estimated_volume(nest, moving_axes(access, varies)) * (access.is_store() ? 2 : 1);
    }
  }
  return traffic;
}

class Tiler {
 public:
  Tiler(const Part& part, int elements)
      : part_(part), elements_(elements), traffic_(transformed(part.nests, contiguous_traffic)) {
    for (const Nest& nest : part.nests) {
      for (const Instr& instr : nest.code) granule_ = std::max(granule_, block_bytes / byte_size(instr.dtype));
    }
  }

  std::vector<Tiling> choose() && {
    const auto has_inner_axes = [&](const Nest& nest) { return length(nest.axes) > part_.row_axes; };
    const Span rows = best_row_axes(std::ranges::any_of(part_.nests, has_inner_axes) ? 1 : 2);
    for (int k = 0; k < length(part_.nests); ++k)
      tilings_.push_back({span_of(k, rows), std::vector(part_.nests[k].axes.size(), 1)});
    // Columns come first, so that transfers are long, and rows take the room that is left.
    for (const bool columns : {true, false}) {
      for (const int axis : rows) {
        if (is_column_somewhere(axis) == columns) size_row_axis(axis);
      }
      for (int k = 0; k < length(part_.nests); ++k) {
        const Span& span = tilings_[k].span;
        for (const int axis : span) {
          if (axis >= part_.row_axes && (axis == span.back()) == columns) tilings_[k].sizes[axis] = size_for(k, axis);
        }
      }
    }
    return std::move(tilings_);
  }

 private:
  [[nodiscard]] Span best_row_axes(int count) const {
    Span axes = count_to(part_.row_axes);
    if (part_.lead == Part::Lead::chunks) axes.erase(axes.begin());
    std::ranges::stable_sort(axes, {}, [&](int axis) {
      double total = 0;
      for (const std::vector<double>& of_nest : traffic_) total += of_nest[axis];
      return total;
    });
    return {axes.end() - std::min(count, length(axes)), axes.end()};
  }

  [[nodiscard]] Span span_of(int k, Span span) const {
    const Nest& nest = part_.nests[k];
    int best = length(nest.axes) - 1;
    if (best < part_.row_axes) return span;
    // Sources keep their order only if no other scattered axis lies inside the tiles'.
    for (int axis = best - 1; axis >= part_.row_axes && !nest.has(Role::scattered); --axis) {
      if (traffic_[k][axis] > traffic_[k][best]) best = axis;
    }
    span.push_back(best);
    std::ranges::stable_sort(span, {}, [&](int axis) { return traffic_[k][axis]; });
    return span;
  }

  [[nodiscard]] bool is_column_somewhere(int axis) const {
    return std::ranges::any_of(tilings_, [&](const Tiling& t) { return t.span.size() == 2 && t.span[1] == axis; });
  }

  /// Whether both axes of a nest's tiles are long, and each is contiguous for much of the traffic.
  [[nodiscard]] bool transposes(int k) const {
    const auto is_contiguous = [&](int axis) {
      const Nest& nest = part_.nests[k];
      return traffic_[k][axis] >= nest.work() && estimate(nest.axes[axis].extent) >= transposed_side / 2.0;
    };
    return elements_ >= transposed_side * transposed_side &&
           std::ranges::count_if(tilings_[k].span, is_contiguous) == 2;
  }

  [[nodiscard]] int multiple_for(int k, int axis) const {
    const Span& span = tilings_[k].span;
    return transposes(k) ? transposed_side : (span.size() == 2 && span[1] == axis ? granule_ : 1);
  }

  /// The most that one nest has room for.
  [[nodiscard]] int size_for(int k, int axis) const {
    const auto& [span, sizes] = tilings_[k];
    int room = elements_;
    if (span.size() == 2 && axis == span[0]) {
      room = std::min(elements_ / sizes[span[1]], row_limit);
    } else if (transposes(k)) {
      room = elements_ / transposed_side;
    } else if (span.size() == 2 && span[0] >= part_.row_axes) {
      room = std::min(room, combined_columns);
    }
    const int multiple = multiple_for(k, axis);
    const double wanted = std::min<double>(estimate(part_.nests[k].axes[axis].extent), room - room % multiple);
    return rounded_up(std::max(wanted, 1.0), multiple);
  }

  void size_row_axis(int axis) {
    int size = elements_;
    int multiple = 1;
    double work = 0;
    for (int k = 0; k < length(part_.nests); ++k) {
      size = std::min(size, size_for(k, axis));
      multiple = std::max(multiple, multiple_for(k, axis));
      work = std::max(work, part_.nests[k].work());
    }
    if (!is_column_somewhere(axis)) {
      // Smaller tiles reach more cores.
      const std::vector<Axis>& axes = part_.nests[0].axes;
      double tasks = 1;
      for (int row = 0; row < part_.row_axes; ++row)
        tasks *= std::ceil(estimate(axes[row].extent) / tilings_[0].sizes[row]);
      const double even = std::max(tasks / wanted_tasks, least_elements * tasks / std::max(work, 1.0));
      size = static_cast<int>(std::min<double>(size, std::ceil(even)));
    }
    for (Tiling& tiling : tilings_) tiling.sizes[axis] = rounded_up(std::max(size, 1), multiple);
  }

  const Part& part_;
  int elements_;
  std::vector<std::vector<double>> traffic_;  ///< by nest and axis
  int granule_ = 1;                           ///< the columns that make a block in the narrowest type
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Tiling> choose_tilings(const Part& part, int elements) { return Tiler(part, elements).choose(); }

bool is_linear(const Nest& nest, const std::vector<AxisSet>& varies, const Index& offset, int axis) {
  return std::ranges::none_of(offset.terms,
                              [&](const Index::Term& t) { return t.ref >= length(nest.axes) && varies[t.ref][axis]; });
}

}  // namespace axfuse::ascend
