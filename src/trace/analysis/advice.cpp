#include "trace/analysis/advice.h"

#include <algorithm>
#include <span>

#include "trace/analysis/operators.h"
#include "trace/analysis/summary.h"

namespace axfuse::trace {
namespace {

/// A kernel's name without its result type, namespaces and arguments.
std::string_view bare_kernel_name(std::string_view name) {
  size_t start = name.starts_with("void ") ? 5 : 0;
  for (const std::string_view unnamed : {"(anonymous namespace)::", "<unnamed>::"}) {
    const size_t at = name.find(unnamed, start);
    if (at != std::string_view::npos && at == name.find_first_of("<(", start)) start = at + unnamed.size();
  }
  const std::string_view qualified = name.substr(start, name.find_first_of("<(", start) - start);
  const size_t colons = qualified.rfind("::");
  const std::string_view bare = colons == std::string_view::npos ? qualified : qualified.substr(colons + 2);
  return bare.empty() ? name : bare;
}

struct Step {
  /// An index into the labels.
  int label;
  int64_t duration;
};

class ChainFinder {
 public:
  explicit ChainFinder(const Trace& trace) : trace_(trace), runs_(trace.tracks.size()) {}

  void see(const Event& event) {
    std::vector<Step>& run = runs_[event.track];
    const int label = label_if_fusible(event);
    const auto usage = label == none ? std::nullopt : usage_of(trace_, event);
    if (label == none || (usage && verdict(*usage, static_cast<double>(event.duration)) == "compute")) return end(run);
    run.push_back({label, event.duration});
  }

  std::vector<Chain> repeated_chains() {
    for (std::vector<Step>& run : runs_) end(run);
    std::vector<Chain> repeated;
    for (auto& [labels, chain] : chains_) {
      if (chain.count < 2) continue;
      for (const int label : labels) chain.operators.push_back(labels_[static_cast<Text>(label)]);
      repeated.push_back(std::move(chain));
    }
    std::ranges::stable_sort(repeated, [](const Chain& a, const Chain& b) { return a.total > b.total; });
    return repeated;
  }

 private:
  /// The operator behind an event, by its type or by the range that launched it.
  [[nodiscard]] Text operator_of(const Event& event) const {
    const Text type = trace_.detail_of(event).type;
    if (trace_.kernels.empty()) return event.name;
    return type != Text::empty || event.range == none ? type : trace_.host_ranges[event.range].name;
  }

  int label_if_fusible(const Event& event) {
    const Text source = operator_of(event);
    const auto [entry, added] = known_.try_emplace({event.name, source}, none);
    if (!added) return entry->second;

    // PyTorch's `emit_nvtx` writes "add, seq = 7". Other annotations may hold any words, and say nothing of a kernel.
    const std::string_view range = trace_.texts[source];
    const std::string_view named = range.substr(0, range.find(", seq = "));
    const bool is_type = source == trace_.detail_of(event).type;
    const std::string_view op = is_type || (!mentions(named, " ") && classify(named) != Work::unknown) ? named : "";
    const std::string_view name = trace_.texts[event.name];
    const auto excludes = [](Work work) {
      return work == Work::product || work == Work::library || work == Work::fused;
    };
    if (excludes(classify(name)) || excludes(classify(op)) ||
        (classify(op) == Work::unknown && classify(name) == Work::unknown))
      return none;
    return entry->second = static_cast<int>(labels_.add(op.empty() ? bare_kernel_name(name) : op));
  }

  /// The period that repeats furthest from the start of `steps`, and how often. A count of one if none does.
  static std::pair<size_t, size_t> leading_repeat(std::span<const Step> steps) {
    constexpr size_t longest_period = 64;
    std::pair<size_t, size_t> best(1, 1);
    const size_t longest = std::min(longest_period, steps.size() / 2);
    // One operator again and again is no loop over a chain.
    size_t alike = 1;
    while (alike < longest && steps[alike].label == steps.front().label) ++alike;
    for (size_t period = alike + 1; period <= longest; ++period) {
      size_t end = period;
      while (end < steps.size() && steps[end].label == steps[end - period].label) ++end;
      const size_t count = end / period;
      if (count > 1 && period * count > best.first * best.second + best.first) best = {period, count};
    }
    return best;
  }

  /// A run may hold a loop, as an optimizer's over its parameters. Each turn of it is one chain.
  void end(std::vector<Step>& run) {
    const std::span<const Step> steps = run;
    size_t loose = 0;
    for (size_t k = 0; k < steps.size();) {
      const auto [period, count] = leading_repeat(steps.subspan(k));
      if (count == 1) {
        ++k;
        continue;
      }
      record(steps.subspan(loose, k - loose));
      for (size_t turn = 0; turn < count; ++turn, k += period) record(steps.subspan(k, period));
      loose = k;
    }
    record(steps.subspan(loose));
    run.clear();
  }

  void record(std::span<const Step> steps) {
    if (steps.size() < 2) return;
    std::vector<int> labels;
    for (const Step& step : steps) labels.push_back(step.label);
    Chain& chain = chains_[labels];
    ++chain.count;
    for (const Step& step : steps) chain.total += step.duration;
  }

  const Trace& trace_;
  Texts labels_;
  std::map<std::pair<Text, Text>, int> known_;
  std::vector<std::vector<Step>> runs_;
  std::map<std::vector<int>, Chain> chains_;
};

}  // namespace

Advice advise(const Trace& trace) {
  const std::vector<Event> work = work_of(trace);
  ChainFinder finder(trace);
  for (const Event& event : work) finder.see(event);
  return {total_time(work), finder.repeated_chains()};
}

}  // namespace axfuse::trace
