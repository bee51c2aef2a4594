#include "bindings/eager_ops.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/builder.h"
#include "bindings/eager_call.h"
#include "bindings/eager_gates.h"
#include "bindings/torch_host.h"
#include "ops/choose.h"
#include "ops/indexing.h"
#include "ops/pieces.h"
#include "ops/shapes.h"

namespace axfuse {
namespace {

/// What all eager operators share. The GIL guards it, except that gates read `overrides`.
struct EagerKernels {
  EagerKernels(const Compiler& compiler, nb::object recycler)
      : torch(compiler.torch),
        recycler(std::move(recycler)),
        programs(std::get<cpu::Jit>(compiler.target)),
        copier(std::get<cpu::Jit>(compiler.target)) {}

  std::shared_ptr<const TorchApi> torch;
  nb::object recycler;
  ops::IndexingPrograms programs;
  ops::PieceCopier copier;
  ops::Overrides overrides;
};

/// Puts results in the call's `out` tensors, if it has any.
class EagerHost final : public TorchHost {
 public:
  EagerHost(const EagerKernels& kernels, const EagerCall& call, int objects,
            std::span<const Explanation::KernelNote> notes = {})
      : TorchHost(*kernels.torch, objects, kernels.recycler, notes), outs_(call.outs) {}

  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                 std::span<const int64_t> strides) override {
    if (outs_.empty()) return TorchHost::allocate(object, dtype, sizes, strides);
    objects[object] = nb::borrow(outs_.front());
    outs_ = outs_.subspan(1);
    if (!std::ranges::equal(tensor(object).sizes, sizes))
      objects[object].attr("resize_")(std::vector(sizes.begin(), sizes.end()));
    return tensor(object).data;
  }

 private:
  std::span<const nb::handle> outs_;
};

nb::object run_indexing(EagerKernels& kernels, const EagerCall& call) {
  const std::shared_ptr<const Compiled> compiled = kernels.programs.find(call.request);
  const Program& program = compiled->program;
  EagerHost host(kernels, call, program.object_count, compiled->explanation.kernels);
  for (int k = 0; k < length(call.tensors); ++k) host.objects[program.inputs[k]] = nb::borrow(call.tensors[k]);
  host.objects[program.inputs.back()] = nb::int_(ops::alpha_bits(call.request));
  program.run(host, *host.workspace);
  return program.outputs.empty() ? nb::borrow(call.tensors[0]) : host.objects[program.outputs[0]];
}

nb::object run_pieces(EagerKernels& kernels, const EagerCall& call) {
  const ops::Request& request = call.request;
  const bool splits = request.op->family == ops::Family::split;
  EagerHost host(kernels, call, splits ? length(request.split_sizes) : 1);
  const std::vector<TensorView> results = transformed(count_to(length(host.objects)), [&](int k) {
    const std::vector<int64_t> sizes = ops::result_sizes(request, k);
    host.allocate(k, request.self().dtype, sizes, row_major_strides(sizes));
    return host.tensor(k);
  });
  using Direction = ops::PieceCopier::Direction;
  if (!splits) {
    kernels.copier.copy(results[0], request.tensors, request.axis(), Direction::join, host);
    return host.objects[0];
  }
  kernels.copier.copy(request.self(), results, request.axis(), Direction::split, host);
  if (call.out) return nb::none();
  return nb::tuple(nb::cast(host.objects));
}

/// One form of an operator, as a callable that takes its routes.
class EagerEntry {
 public:
  EagerEntry(std::shared_ptr<EagerKernels> kernels, const ops::Operator* op, bool in_place, bool below_dispatcher,
             nb::object form)
      : kernels_(std::move(kernels)),
        op_(op),
        in_place_(in_place),
        below_dispatcher_(below_dispatcher),
        form_(std::move(form)),
        own_(form_.attr("own")),
        scatter_add_(form_.attr("scatter_add")) {}

  [[nodiscard]] nb::object run(const nb::tuple& args, const nb::dict& kwargs) const {
    EagerCall call(*kernels_->torch, *op_, in_place_, form_, below_dispatcher_, args, kwargs);
    if (!below_dispatcher_) ops::refuse_nonsense(call.request);
    const ops::Route* route = ops::choose(call.request, call, kernels_->overrides);
    if (route == nullptr)
      throw std::runtime_error(fmt::format("{}: every route is switched off or unavailable", op_->name));
    switch (route->action) {
      case ops::Action::kernel:
        return call.needs_dispatcher ? form_.attr("through_dispatcher")(args, kwargs) : run_kernel(call);
      case ops::Action::scatter_add: {
        const auto& given = call.arguments;
        return call.out ? scatter_add_(given[0], given[1], given[2], given[3], nb::arg("out") = call.out)
                        : scatter_add_(given[0], given[1], given[2], given[3]);
      }
      case ops::Action::copy_per_piece:
        return form_.attr("copy_per_piece")(*args, **kwargs);
      case ops::Action::cpu:
        if (call.request.device != ops::Device::cpu) return form_.attr("on_cpu")(args, kwargs);
        [[fallthrough]];
      case ops::Action::device:
        break;
    }
    return checked(PyObject_Call(own_.ptr(), args.ptr(), kwargs.empty() ? nullptr : kwargs.ptr()));
  }

  /// The route that a call would take, and those that it would pass over.
  [[nodiscard]] std::pair<const ops::Route*, ops::Passed> which(const nb::args& args, const nb::kwargs& kwargs) const {
    EagerCall call(*kernels_->torch, *op_, in_place_, form_, below_dispatcher_, args, kwargs);
    ops::refuse_nonsense(call.request);
    ops::Passed passed;
    const ops::Route* route = ops::choose(call.request, call, kernels_->overrides, &passed);
    return {route, std::move(passed)};
  }

 private:
  [[nodiscard]] nb::object run_kernel(const EagerCall& call) const {
    nb::object result = op_->moves_pieces() ? run_pieces(*kernels_, call) : run_indexing(*kernels_, call);
    // The dispatcher counts the versions of what it writes, except in a list.
    if (call.request.form != ops::Form::functional && (!below_dispatcher_ || op_->family == ops::Family::split))
      kernels_->torch->increment_versions(nb::cast(in_place_ ? std::vector{call.tensors[0]} : call.outs));
    return result;
  }

  std::shared_ptr<EagerKernels> kernels_;
  const ops::Operator* op_;
  bool in_place_;
  bool below_dispatcher_;
  nb::object form_, own_, scatter_add_;
};

}  // namespace

void bind_eager_operators(nb::module_& module) {
  constexpr auto from_table = nb::rv_policy::reference;
  nb::class_<ops::Route>(module, "Route").def_ro("name", &ops::Route::name).def_ro("summary", &ops::Route::summary);
  nb::enum_<ops::Form>(module, "EagerForm")
      .value("functional", ops::Form::functional)
      .value("out", ops::Form::out)
      .value("in_place", ops::Form::in_place);
  nb::class_<ops::Operator>(module, "EagerOperator")
      .def_ro("name", &ops::Operator::name)
      .def_ro("reductions", &ops::Operator::reductions)
      .def_ro("routes", &ops::Operator::routes)
      .def("name_of", &ops::Operator::name_of)
      .def_prop_ro("schemas", [](const ops::Operator& op) {
        nb::dict schemas;
        for (const ops::Form form : op.forms()) schemas[nb::cast(form)] = op.schema(form);
        return schemas;
      });
  module.def(
      "eager_operators", [] { return transformed(ops::operators(), [](const ops::Operator& op) { return &op; }); },
      from_table);
  nb::class_<ops::Cann>(module, "Cann")
      .def(nb::init<const std::string&, std::string>())
      .def("is_at_least", &ops::Cann::is_at_least);
  nb::class_<EagerKernels>(module, "EagerKernels")
      .def(nb::init<const Compiler&, nb::object>())
      .def("override", [](EagerKernels& self, const std::vector<std::string>& switched_off, bool kernels_fit_all) {
        self.overrides = {{switched_off.begin(), switched_off.end()}, kernels_fit_all};
      });
  nb::class_<EagerGates>(module, "EagerGates")
      .def(
          "__init__",
          [](EagerGates* self, const EagerKernels& kernels, nb::handle interface) {
            new (self) EagerGates(kernels.overrides, interface);
          },
          nb::keep_alive<1, 2>())
      .def("install", &EagerGates::install)
      .def("remove", &EagerGates::remove);
  nb::class_<EagerEntry>(module, "EagerEntry")
      .def(nb::init<std::shared_ptr<EagerKernels>, const ops::Operator*, bool, bool, nb::object>())
      .def("__call__", [](const EagerEntry& self, const nb::args& args,
                          const nb::kwargs& kwargs) { return self.run(args, kwargs); })
      .def("route", &EagerEntry::run)
      .def("which", &EagerEntry::which, from_table);
}

}  // namespace axfuse
