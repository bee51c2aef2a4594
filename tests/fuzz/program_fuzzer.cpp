// libFuzzer on the graph of a saved program. The checksum would stop every mutation, so this starts behind it, and
// compiles and runs whatever the loader accepts.

#include <cstring>

#include "compile.h"
#include "export/audit.h"
#include "export/graph_json.h"
#include "export/plain_host.h"

namespace axfuse {
namespace {

constexpr int64_t fuzzed_weight_bytes = 1 << 16;
constexpr double most_elements = 1 << 16;

void run_on_zeros(const FrozenGraph& frozen) {
  static const cpu::Jit jit;
  const Program program = compile(frozen.graph, jit).program;
  const Threads threads;
  PlainHost host(program.object_count, threads, &frozen);
  int input = 0;
  for (const Node& node : frozen.graph.nodes) {
    if (!node.is<Input>()) continue;
    const NodeId object = program.inputs[input];
    if (const std::optional<int64_t> offset = frozen.offsets[input++]) {
      host.objects[object] = PlainObject::of_weight(node, frozen.data_at(*offset));
      continue;
    }
    const auto sizes = transformed(node.shape, [](const Size& size) { return std::max<int64_t>(size.hint(), 0); });
    void* data = host.allocate(object, node.dtype, sizes, row_major_strides(sizes));
    std::memset(data, 0, host.objects[object].storage.size());
  }
  Workspace workspace;
  program.run(host, workspace);
}

}  // namespace
}  // namespace axfuse

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace axfuse;
  try {
    FrozenGraph frozen = from_json_text({reinterpret_cast<const char*>(data), size});
    frozen.weight_bytes = fuzzed_weight_bytes;
    std::memset(frozen.weights->reserve(fuzzed_weight_bytes), 0, fuzzed_weight_bytes);
    audit(frozen);
    const auto is_small = [](const Node& node) {
      const auto is_modest = [](const Size& size) { return estimate(size) <= most_elements; };
      return estimate(node.shape) <= most_elements && std::ranges::all_of(node.shape, is_modest) &&
             std::ranges::all_of(node.strides(), is_modest);
    };
    if (std::ranges::all_of(frozen.graph.nodes, is_small)) run_on_zeros(frozen);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an error is a right answer
  }
  return 0;
}
