#include "bindings/kernel_log.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "ir/support.h"

namespace axfuse {
namespace {

struct Launch {
  using Tensors = std::vector<std::pair<std::string_view, std::vector<int64_t>>>;

  std::string name;
  int thread = 0;
  std::vector<std::string> operators, locations;
  Tensors reads, writes;
  int64_t bytes = 0;
  int64_t operations = 0;
};

/// There is one for the process, as there is one `torch.profiler`.
std::optional<std::vector<Launch>>& kernel_log() {
  static std::optional<std::vector<Launch>> log;
  return log;
}

}  // namespace

void log_launch(const Explanation::KernelNote& kernel, std::span<const int64_t> symbols) {
  if (!kernel_log()) return;
  const auto value = [&](const Size& size) { return size.evaluate(symbols); };
  const auto tensor = [&](const auto& type) {
    return std::pair(info(type.first).name, transformed(type.second, value));
  };
  const std::vector<int64_t> bytes = transformed(kernel.bytes, value);
  kernel_log()->push_back({kernel.name, gettid(), kernel.operators, kernel.locations, transformed(kernel.reads, tensor),
                           transformed(kernel.writes, tensor), std::reduce(bytes.begin(), bytes.end()),
                           value(kernel.operations)});
}

void bind_kernel_log(nanobind::module_& module) {
  nanobind::class_<Launch>(module, "Launch")
      .def_ro("name", &Launch::name)
      .def_ro("thread", &Launch::thread)
      .def_ro("operators", &Launch::operators)
      .def_ro("locations", &Launch::locations)
      .def_ro("reads", &Launch::reads)
      .def_ro("writes", &Launch::writes)
      .def_ro("bytes", &Launch::bytes)
      .def_ro("operations", &Launch::operations);
  module.def("start_kernel_log", [] { kernel_log().emplace(); });
  module.def("stop_kernel_log",
             [] { return std::exchange(kernel_log(), std::nullopt).value_or(std::vector<Launch>{}); });
}

}  // namespace axfuse
