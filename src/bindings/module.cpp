#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/builder.h"
#include "bindings/eager_ops.h"
#include "bindings/exported.h"
#include "bindings/kernel_log.h"
#include "ir/support.h"
#include "runtime/twister.h"
#include "target/ascend/emit.h"

namespace axfuse {
namespace {

using namespace nb::literals;

void bind_errors(nb::module_& module) {
  const nb::exception<InternalError> internal_error(module, "InternalError", PyExc_RuntimeError);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const UserError& error) {
      PyErr_SetString(error.kind() == ErrorKind::index ? PyExc_IndexError : PyExc_RuntimeError, error.what());
    }
  });
}

void bind_sizes(nb::module_& module) {
  nb::class_<Size>(module, "Size")
      .def(nb::init_implicit<int64_t>())
      .def("__add__", [](const Size& a, const Size& b) { return a + b; })
      .def("__mul__", [](const Size& a, const Size& b) { return a * b; })
      .def("__sub__", [](const Size& a, const Size& b) { return a - b; })
      .def("__floordiv__", [](const Size& a, const Size& b) { return floor_div(a, b); })
      .def("min", [](const Size& a, const Size& b) { return min(a, b); })
      .def("max", [](const Size& a, const Size& b) { return max(a, b); })
      .def("__repr__", &Size::text);
}

void bind_explanation(nb::module_& module) {
  nb::class_<Explanation::KernelNote>(module, "KernelNote")
      .def_ro("name", &Explanation::KernelNote::name)
      .def_ro("operators", &Explanation::KernelNote::operators)
      .def_ro("listing", &Explanation::KernelNote::listing);
  nb::class_<Explanation::RefusalNote>(module, "RefusalNote")
      .def_ro("producer", &Explanation::RefusalNote::producer)
      .def_ro("consumer", &Explanation::RefusalNote::consumer)
      .def_ro("reason", &Explanation::RefusalNote::reason);
  nb::class_<Explanation::NodeNote>(module, "NodeNote")
      .def_ro("op", &Explanation::NodeNote::op)
      .def_ro("location", &Explanation::NodeNote::location)
      .def_ro("operands", &Explanation::NodeNote::operands)
      .def_ro("kernels", &Explanation::NodeNote::kernels);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("nodes", &Explanation::nodes)
      .def_ro("graph", &Explanation::graph)
      .def_ro("kernels", &Explanation::kernels)
      .def_ro("refusals", &Explanation::refusals)
      .def_ro("host_calls", &Explanation::host_calls);
}

void bind_compiler(nb::module_& module) {
  nb::class_<Compiler>(module, "Compiler")
      .def_static(
          "for_cpu",
          [](nb::handle hooks, int vector_bytes, const std::filesystem::path& cache) {
            return Compiler{std::make_shared<TorchApi>(hooks, cpu_device(hooks)),
                            cpu::Jit(cpu::Machine::host(vector_bytes), ObjectCache(cache))};
          },
          "hooks"_a, "vector_bytes"_a, "cache"_a)
      .def_static(
          "for_cuda",
          [](nb::handle hooks, std::optional<int> device, std::string driver, std::string nvrtc, int architecture,
             bool ordered, const std::filesystem::path& cache) {
            return Compiler{std::make_shared<TorchApi>(hooks, device ? cuda_device(hooks, *device) : cpu_device(hooks)),
                            cuda::Gpu({std::move(driver), std::move(nvrtc), device.value_or(0), architecture, ordered},
                                      ObjectCache(cache))};
          },
          "hooks"_a, "device"_a.none(), "driver"_a, "nvrtc"_a, "architecture"_a, "ordered"_a, "cache"_a)
      .def_static(
          "for_ascend",
          [](nb::handle hooks, nb::handle npu, const std::function<nb::bytes(const std::string&)>& build,
             std::string toolchain, int blocks, bool ordered, const std::filesystem::path& cache) {
            const auto build_bytes = [build](const std::string& source) {
              const nb::gil_scoped_acquire locked;
              const nb::bytes library = build(source);
              return std::string(library.c_str(), library.size());
            };
            return Compiler{std::make_shared<TorchApi>(hooks, npu.is_none() ? cpu_device(hooks) : npu_device(npu)),
                            ascend::Npu({build_bytes, std::move(toolchain), blocks, ordered}, ObjectCache(cache))};
          },
          "hooks"_a, "npu"_a.none(), "build"_a, "toolchain"_a, "blocks"_a, "ordered"_a, "cache"_a)
      .def("is_native", [](const Compiler& self, nb::handle dtype) { return self.torch->dtype_of(dtype).has_value(); })
      .def_prop_ro("compiled_count",
                   [](const Compiler& self) {
                     return std::visit([](const auto& target) { return target.compiled_count(); }, self.target);
                   })
      .def_prop_ro("loaded_count", [](const Compiler& self) { return std::get<cpu::Jit>(self.target).loaded_count(); });
  nb::class_<NodeHandle>(module, "Node").def(nb::init<>());
  const nb::class_<HostNumber> host_number(module, "HostNumber");
  nb::enum_<ProductPolicy::Use>(module, "Products")
      .value("NEVER", ProductPolicy::Use::never)
      .value("WHERE_FASTER_IN_TRAINING", ProductPolicy::Use::where_faster_in_training)
      .value("WHERE_FASTER", ProductPolicy::Use::where_faster)
      .value("ALWAYS", ProductPolicy::Use::always);
  nb::class_<Builder>(module, "Builder")
      .def(nb::init<Compiler, ProductPolicy::Use>())
      .def("begin", &Builder::begin)
      .def("symbol", &Builder::symbol, "hint"_a, "at_least"_a.none())
      .def("input", &Builder::input, "type"_a.none(), "frozen"_a = false)
      .def("assume", &Builder::assume)
      .def("freeze", &Builder::freeze, "result"_a.none(), "state"_a)
      .def("host_number", &Builder::host_number)
      .def("lower", &Builder::lower)
      .def("external", &Builder::external, "function"_a, "arguments"_a, "keywords"_a, "type"_a.none(),
           "ordered"_a = false, "mutates"_a = false, "aliases"_a = false)
      .def("materialize", &Builder::materialize, "value"_a, "strides"_a = nb::none())
      .def("store", &Builder::store)
      .def("mark_viewed", &Builder::mark_viewed)
      .def("compile", &Builder::compile, "result"_a.none(), "recycler"_a);
  nb::class_<Executable>(module, "Executable", nb::dynamic_attr())
      .def("prefer", &Executable::prefer)
      .def("__call__", &Executable::run_boxed)
      .def("run_untraced", &Executable::run_untraced);
  module.def("lowered_operators", &lowered_operators);
  module.def("ascend_prelude", &ascend::prelude);
}

/// Binds a draw that fills `results`, steps the generator's `words`, and returns how many of those are then used.
template <typename Element, typename Stored, typename... Parameters>
void bind_draw(nb::module_& module, const char* name) {
  using Words = nb::ndarray<uint64_t, nb::shape<Twister::size>, nb::c_contig, nb::device::cpu>;
  using Results = nb::ndarray<Element, nb::c_contig, nb::device::cpu>;
  const auto draw = [](const Words& words, int used, const Results& results, Parameters... parameters) {
    const nb::gil_scoped_release unlocked;
    Twister twister{.used = used};
    std::copy_n(words.data(), Twister::size, twister.words.begin());
    twister.draw(std::span(reinterpret_cast<Stored*>(results.data()), results.size()), parameters...);
    std::ranges::copy(twister.words, words.data());
    return twister.used;
  };
  module.def(name, draw, "words"_a.noconvert(), "used"_a, "results"_a.noconvert(),
             (std::ignore = Parameters{}, "probability"_a)...);
}

void bind_random(nb::module_& module) {
  bind_draw<bool, uint8_t, double>(module, "draw_mask");
  bind_draw<float, float>(module, "draw_fractions");
}

}  // namespace
}  // namespace axfuse

NB_MODULE(_native, module) {
  // PyTorch's caches keep compiled graphs alive until the process ends.
  nanobind::set_leak_warnings(false);
  axfuse::bind_errors(module);
  axfuse::bind_sizes(module);
  axfuse::bind_explanation(module);
  axfuse::bind_compiler(module);
  axfuse::bind_random(module);
  axfuse::bind_kernel_log(module);
  axfuse::bind_exported_programs(module);
  axfuse::bind_eager_operators(module);
}
