#include "target/ascend/emit.h"

#include <fmt/ranges.h>

#include <map>

#include "ir/support.h"
#include "target/ascend/expressions.h"

namespace axfuse::ascend {
namespace {

std::string declaration(const LaunchArgument& parameter, int number) {
  return fmt::format("{} p{}", parameter.buffer < 0 ? "int64_t" : "__gm__ uint8_t*", number);
}

std::string joined(const std::vector<std::string>& items) { return fmt::format("{}", fmt::join(items, ", ")); }

/// Writes one tile program as a function without its name.
class FunctionWriter {
 public:
  explicit FunctionWriter(const TileProgram& program) : program_(program) {}

  std::string write() && {
    std::vector<std::string> parameters = {"int64_t core", "int64_t cores"};
    for (int k = 0; k < length(program_.parameters); ++k) parameters.push_back(declaration(program_.parameters[k], k));
    open(fmt::format("({})", joined(parameters)));
    declare_tiles(std::nullopt);
    for (const Step& step : program_.steps) {
      if (const auto* loop = std::get_if<Loop>(&step)) line("int turn{} = 0;", loop->number);
    }
    for (const Step& step : program_.steps) std::visit(*this, step);
    line("pipe_barrier(PIPE_ALL);");
    close();
    return std::move(text_);
  }

  void operator()(const Loop& loop) {
    open(fmt::format("for (int64_t i{0} = {1}; i{0} < {2}; i{0} += {3})", loop.number, loop.first, loop.count,
                     loop.step));
    line("turn{} ^= 1;", loop.number);
    declare_tiles(loop.number);
    for (const std::string& definition : loop.definitions) line("{}", definition);
  }
  void operator()(EndLoop) { close(); }
  // PTO-ISA's own instructions use the first flag.
  void operator()(SetFlag flag) { line("set_flag({}, {}, EVENT_ID1);", name_of(flag.from), name_of(flag.to)); }
  void operator()(WaitFlag flag) { line("wait_flag({}, {}, EVENT_ID1);", name_of(flag.from), name_of(flag.to)); }
  void operator()(PipeBarrier barrier) { line("pipe_barrier({});", name_of(barrier.pipe)); }

  void operator()(const ForEach& each) { with_code(each.valid, each.code, {}); }

  void operator()(const Compute& compute) {
    const OpcodeInfo& opcode = describe(compute.opcode);
    const bool expands = compute.opcode == Opcode::trowexpand || compute.opcode == Opcode::tcolexpand;
    const Operand& shaped = compute.operands.empty() || expands ? compute.result : compute.operands.back();
    std::vector<std::string> arguments = {fmt::format("t{}", compute.result.tile)};
    for (const Operand& operand : compute.operands) arguments.push_back(fmt::format("t{}", operand.tile));
    if (compute.work) arguments.push_back(fmt::format("t{}", *compute.work));
    if (!compute.immediate.value.empty()) arguments.push_back(compute.immediate.value);

    std::string form = fmt::format("{}, {}", element_type(shaped.dtype), program_.elements(shaped));
    if (compute.opcode == Opcode::tcvt) form = fmt::format("{}, {}", element_type(compute.result.dtype), form);
    if (opcode.layout == Layout::matrix) form = matrix_form(shaped, program_.tiles[shaped.tile].rows);
    if (opcode.layout == Layout::matrix && compute.opcode != Opcode::ttrans)
      arguments.insert(arguments.end(), {compute.valid.rows, compute.valid.columns});
    with_code({}, compute.immediate, {fmt::format("{}<{}>({});", opcode.name, form, joined(arguments))});
  }

  void operator()(const Transfer& transfer) {
    const Tile& tile = program_.tiles[transfer.tile.tile];
    const auto& [rows, columns] = transfer.valid;
    std::string address = fmt::format("t{}", transfer.tile.tile);
    Valid counted;
    std::string piece = fmt::format("{}, {}, {}", rows, columns, transfer.pitch);
    if (transfer.grain == Transfer::Grain::row) {
      counted.columns = rows;
      address += fmt::format(" + c * {}", tile.row_bytes);
      piece = fmt::format("1, {}, 0", columns);
    } else if (transfer.grain == Transfer::Grain::element) {
      counted = transfer.valid;
      address += fmt::format(" + (r * {} + c) * {}", transfer.pitch, tile.row_bytes);
      piece = "1, 1, 0";
    }
    const char* function = transfer.pipe == Pipe::load ? "tload" : (transfer.adds ? "tstore_add" : "tstore");
    std::vector<std::string> lines = {
        fmt::format("{}<{}>({}, {}, {}, {});", function,
                    matrix_form(transfer.tile, transfer.grain == Transfer::Grain::tile ? tile.rows : 1), address,
                    transfer.pointer, transfer.offset.value, piece)};
    if (transfer.ordered) lines.push_back(fmt::format("pipe_barrier({});", name_of(transfer.pipe)));
    with_code(counted, transfer.offset, lines, transfer.grain != Transfer::Grain::tile);
  }

 private:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }
  void open(const std::string& header) {
    line("{}{}{{", header, header.empty() ? "" : " ");
    ++depth_;
  }
  void close() {
    --depth_;
    line("}}");
  }

  [[nodiscard]] std::string matrix_form(const Operand& operand, int rows) const {
    return fmt::format("{}, {}, {}", element_type(operand.dtype), rows, program_.columns(operand));
  }

  void declare_tiles(std::optional<int> loop) {
    for (TileId id = 0; id < length(program_.tiles); ++id) {
      const Tile& tile = program_.tiles[id];
      if (tile.doubled_in != loop) continue;
      line("const int t{} = {}{};", id, tile.address, loop ? fmt::format(" + turn{} * {}", *loop, tile.bytes()) : "");
    }
  }

  /// Scalar code and then `lines`, for each counted element.
  void with_code(const Valid& counted, const ScalarCode& code, const std::vector<std::string>& lines,
                 bool counts = false) {
    counts |= lines.empty();
    const bool has_block = counts || !code.statements.empty();
    if (counts) {
      open(fmt::format("for (int r = 0; r < {}; ++r) for (int c = 0; c < {}; ++c)", counted.rows, counted.columns));
    } else if (has_block) {
      open("");
    }
    for (const auto* statements : {&code.statements, &lines}) {
      for (const std::string& statement : *statements) line("{}", statement);
    }
    if (has_block) close();
  }

  const TileProgram& program_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

KernelSource::KernelSource(const std::vector<const TileProgram*>& programs) {
  std::map<std::string, int> numbers;
  int64_t earlier_tasks = 0;
  for (const TileProgram* program : programs) {
    const auto [function, is_new] = numbers.try_emplace(FunctionWriter(*program).write(), length(numbers));
    if (is_new) functions_ += fmt::format("AICORE inline void part{}{}", function->second, function->first);
    // Each program starts on the core after the last of the one before, so that small ones run side by side.
    std::vector<std::string> passed = {fmt::format("modulo(this_core() - {}, core_count())", earlier_tasks),
                                       "core_count()"};
    earlier_tasks += program->tasks.hint();
    for (const LaunchArgument& parameter : program->parameters) {
      const bool is_unused = parameter == LaunchArgument{};
      if (!is_unused) add_unique(arguments_, parameter);
      passed.push_back(is_unused ? "0" : fmt::format("p{}", position_of(arguments_, parameter)));
    }
    calls_ += fmt::format("  part{}({});\n", function->second, joined(passed));
  }
}

std::string KernelSource::text(const std::string& name) const {
  std::vector<std::string> parameters;
  std::vector<std::string> passed;
  for (int k = 0; k < length(arguments_); ++k) {
    parameters.push_back(declaration(arguments_[k], k));
    passed.push_back(fmt::format("{}arguments[{}]", arguments_[k].buffer < 0 ? "" : "(uint8_t*)", k));
  }
  return fmt::format(R"(#ifdef ON_VECTOR_CORE
namespace {0}_parts {{
{1}}}
#endif
__global__ AICORE void {0}_kernel({2}) {{
#ifdef ON_VECTOR_CORE
  using namespace {0}_parts;
  enter_kernel();
{3}#endif
}}
extern "C" void {0}(int blocks, void* stream, const int64_t* arguments, int64_t* report) {{
  LAUNCH({0}_kernel, ({4}));
}}
)",
                     name, functions_, joined(parameters), calls_, joined(passed));
}

std::string_view prelude() {
  return
#include "ascend_prelude.inc"
      ;
}

}  // namespace axfuse::ascend
