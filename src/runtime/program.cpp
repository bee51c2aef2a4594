#include "runtime/program.h"

#include <fmt/ranges.h>

#include <chrono>

#include "ir/support.h"
#include "runtime/launcher.h"

namespace axfuse {
namespace {

std::string replaced(std::string text, std::string_view field, int64_t value) {
  const size_t start = text.find(field);
  return start == std::string::npos ? text : text.replace(start, field.size(), std::to_string(value));
}

struct Runner {
  const Program& program;
  Host& host;
  Workspace& workspace;
  /// Set if this call is a trial.
  const Program::ChooseThreads* timed = nullptr;
  std::chrono::duration<double> kernel_time{};

  [[nodiscard]] int64_t value(const Size& size) const { return size.evaluate(workspace.symbols); }

  /// The spans last until the next call.
  [[nodiscard]] std::pair<std::span<const int64_t>, std::span<const int64_t>> evaluate(const Shape& shape,
                                                                                       const Shape& strides) const {
    workspace.numbers.clear();
    for (const Shape* sizes : {&shape, &strides}) {
      for (const Size& size : *sizes) workspace.numbers.push_back(value(size));
    }
    const std::span<const int64_t> all = workspace.numbers;
    return {all.first(shape.size()), all.subspan(shape.size())};
  }

  void operator()(const Program::Receive& step) const {
    if (step.value.kind == HostValue::Kind::integer) {
      const int64_t given = host.integer(step.object);
      for (const auto& [symbol, position] : step.definitions) workspace.symbols[symbol] = given;
      if (given == value(step.value.value)) return;
      throw UserError(ErrorKind::runtime,
                      fmt::format("{} is {}, but must be {}", step.name, given, value(step.value.value)));
    }
    const TensorView tensor = host.tensor(step.object);
    const int rank = length(step.shape);
    if (length(tensor.sizes) != rank) {
      throw UserError(ErrorKind::runtime,
                      fmt::format("{} has sizes {}, but must have {} axes", step.name, tensor.sizes, rank));
    }
    for (const auto& [symbol, k] : step.definitions)
      workspace.symbols[symbol] = k < rank ? tensor.sizes[k] : tensor.strides[k - rank];
    const auto [sizes, strides] = evaluate(step.shape, step.value.strides);
    if (!std::ranges::equal(tensor.sizes, sizes)) {
      throw UserError(ErrorKind::runtime,
                      fmt::format("{} has sizes {}, but must have {}", step.name, tensor.sizes, sizes));
    }
    if (step.buffer < 0) return;
    bool as_traced = tensor.data != nullptr && tensor.dtype == step.dtype;
    for (int k = 0; k < rank; ++k) as_traced &= sizes[k] == 1 || tensor.strides[k] == strides[k];
    if (as_traced || contains(sizes, 0)) {
      workspace.addresses[step.buffer] = tensor.data;
    } else if (step.written) {
      workspace.addresses[step.buffer] = host.conform_written(step.object, step.dtype, strides);
    } else {
      // Tracing only predicts the type and strides of an operator's result, and is sometimes wrong.
      workspace.addresses[step.buffer] = host.conform(step.object, step.dtype, strides);
    }
  }

  void operator()(const Program::Verify& step) const {
    if (value(step.left) == value(step.right)) return;
    if (step.complaint.find("{value}") != std::string::npos)
      throw UserError(step.error, replaced(step.complaint, "{value}", value(step.left)));
    throw UserError(step.error, fmt::format("{} ({} against {})", step.complaint, value(step.left), value(step.right)));
  }

  [[nodiscard]] int64_t start_of(const Program::Isolate::Input& input) const {
    return reinterpret_cast<int64_t>(workspace.addresses[input.buffer]);
  }

  /// The graph no longer says in which order the program wrote them.
  void refuse_overlapping_writes(const Program::Isolate& step) const {
    for (const auto& a : step.inputs) {
      for (const auto& b : step.inputs) {
        const bool conflicts = step.refuses ? a.written || b.written : a.written && b.written;
        const bool starts_inside =
            &a != &b && conflicts && start_of(a) <= start_of(b) && start_of(b) < start_of(a) + value(a.bytes);
        if (!starts_inside || !host.may_overlap(a.object, b.object)) continue;
        throw UserError(
            ErrorKind::runtime,
            step.refuses
                ? "an argument that the program writes overlaps another; pass a copy"
                : "two inputs that are written in place overlap, but were apart when they were traced; compile "
                  "the function anew for overlapping inputs");
      }
    }
  }

  void operator()(const Program::Isolate& step) const {
    // The written ranges in order of their starts, each with the furthest end so far.
    std::vector<std::pair<int64_t, int64_t>>& written = workspace.ranges;
    written.clear();
    for (const auto& input : step.inputs) {
      if (input.written) written.emplace_back(start_of(input), start_of(input) + value(input.bytes));
    }
    std::ranges::sort(written);
    bool ranges_meet = false;
    for (size_t k = 1; k < written.size(); ++k) {
      ranges_meet |= written[k].first < written[k - 1].second;
      written[k].second = std::max(written[k].second, written[k - 1].second);
    }
    if (ranges_meet) refuse_overlapping_writes(step);
    for (const auto& input : step.inputs) {
      if (input.written) continue;
      const auto after = std::ranges::lower_bound(written, std::pair(start_of(input) + value(input.bytes), int64_t{0}));
      if (after == written.begin() || std::prev(after)->second <= start_of(input)) continue;
      if (step.refuses) refuse_overlapping_writes(step);
      workspace.addresses[input.buffer] = host.conform(input.object, input.dtype, evaluate({}, input.strides).second);
    }
  }

  void operator()(const Program::ChooseThreads& step) {
    const int64_t cost = value(step.cost);
    if (!ThreadTrials::is_doubtful(cost)) return;
    const ThreadTrials::Turn turn = step.trials->next_turn(cost);
    host.runs_alone = turn.alone;
    if (turn.timed) timed = &step;
  }

  void operator()(const Program::CallHost& step) const {
    host.call(step.external, step.operands, workspace.symbols, step.result);
  }

  void operator()(const Program::AllocateTensor& step) const {
    const auto [sizes, strides] = evaluate(step.shape, step.strides);
    workspace.addresses[step.buffer] = host.allocate(step.object, step.dtype, sizes, strides);
  }

  void operator()(const Program::AllocateBlock& step) const {
    workspace.addresses[step.buffer] = workspace.blocks[step.block].reserve(std::max<int64_t>(value(step.bytes), 0));
  }

  void operator()(const Program::Carve& step) const {
    workspace.addresses[step.buffer] = static_cast<std::byte*>(workspace.addresses[step.from]) + step.offset;
  }

  void raise_failure(const Report& report) const {
    if (report.failure == Report::none) return;
    const Failure& failure = program.failures[report.failure];
    throw UserError(failure.kind,
                    replaced(replaced(failure.message, "{value}", report.value), "{bound}", value(failure.bound)));
  }

  void operator()(const Kernel& kernel) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = timed == nullptr ? Clock::time_point() : Clock::now();
    raise_failure(launch(kernel, program.functions, workspace, host));
    if (timed != nullptr) kernel_time += Clock::now() - start;
  }

  void operator()(const std::shared_ptr<const DeviceKernel>& kernel) const {
    for (const auto& [axis_size, index_count] : kernel->guards) {
      if (value(axis_size) == 0 && value(index_count) > 0)
        throw UserError(ErrorKind::index, kernel->name + ": an index is out of bounds for a dimension with size 0");
    }
    const KernelScope scope(host, kernel->name, false);
    raise_failure(kernel->launch(workspace.symbols, workspace.addresses, host.stream()));
  }

  void operator()(const Program::Release& step) const { host.release(step.object); }
};

}  // namespace

void Program::run(Host& host, Workspace& workspace) const {
  workspace.symbols.resize(symbol_count);
  workspace.addresses.resize(buffer_count);
  if (length(workspace.blocks) < block_count) workspace.blocks.resize(block_count);
  const std::unique_ptr<Workspace, void (*)(Workspace*)> scope(&workspace, [](Workspace* used) { used->trim(); });
  host.runs_alone = false;
  Runner runner{*this, host, workspace};
  for (const Step& step : steps) std::visit(runner, step);
  if (runner.timed != nullptr)
    runner.timed->trials->record(host.runs_alone, runner.value(runner.timed->cost), runner.kernel_time.count());
}

}  // namespace axfuse
