#include "bindings/eager_call.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace axfuse {
namespace {

bool read_integer(nb::handle value, int64_t& number) {
  return PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number);
}

}  // namespace

EagerCall::EagerCall(const TorchApi& torch, const ops::Operator& op, bool in_place, nb::handle form,
                     bool below_dispatcher, const nb::tuple& args, const nb::dict& kwargs)
    : request{&op},
      arguments(op.parameters.size(), &request.arena.memory),
      tensors(&request.arena.memory),
      torch_(torch),
      form_(form),
      below_dispatcher_(below_dispatcher) {
  tensors.reserve(3);
  request.tensors.reserve(3);
  if (!op.reductions.empty()) request.reduce = {};
  request.form = in_place ? ops::Form::in_place : ops::Form::functional;
  bool readable = bind(args, kwargs);
  for (int k = 0; k < length(arguments); ++k)
    readable &= arguments[k] ? read(op.parameters[k], arguments[k]) : !op.parameters[k].preset.empty();
  if (!readable)
    request.unreadable = "an argument is not a plain number, or a dense tensor of a type that kernels have";
}

bool EagerCall::bind(const nb::tuple& args, const nb::dict& kwargs) {
  const std::vector<ops::Parameter>& parameters = request.op->parameters;
  if (args.size() > parameters.size() || (!args.empty() && parameters[args.size() - 1].keyword_only)) return false;
  std::ranges::copy(items_of(args), arguments.begin());
  for (const auto [key, value] : kwargs) {
    const auto name = nb::cast<std::string_view>(key);
    const auto parameter = std::ranges::find(parameters, name, &ops::Parameter::name);
    if (parameter != parameters.end() && !arguments[parameter - parameters.begin()]) {
      arguments[parameter - parameters.begin()] = value;
    } else if (name != "out" || request.form == ops::Form::in_place) {
      return false;
    } else if (!value.is_none()) {
      out = value;
      request.form = ops::Form::out;
    }
  }
  return true;
}

bool EagerCall::read(const ops::Parameter& parameter, nb::handle value) {
  using Role = ops::Parameter::Role;
  switch (parameter.role) {
    case Role::tensors:
      request.pieces = length(items_of(value));
      if (request.pieces == 0) return false;
      value = items_of(value)[0];
      [[fallthrough]];
    case Role::tensor:
      tensors.push_back(value);
      // Fit tests look at no more than the first two.
      return tensors.size() > 2 || read_tensor(value, request.tensors);
    case Role::dim:
      return read_integer(value, request.dim);
    case Role::split_sizes:
      request.pieces = length(items_of(value));
      return request.pieces > 0 && std::ranges::all_of(items_of(value), [&](nb::handle size) {
               return read_integer(size, request.split_sizes.emplace_back());
             });
    case Role::reduce:
      return nb::try_cast(value, request.reduce);
    case Role::alpha:
      if (PyFloat_CheckExact(value.ptr())) request.alpha = nb::cast<double>(value);
      return PyFloat_CheckExact(value.ptr()) || read_integer(value, std::get<int64_t>(request.alpha));
    case Role::include_self:
      request.include_self = value.is(Py_True);
      [[fallthrough]];
    case Role::ignored:
      return PyBool_Check(value.ptr());
  }
  return false;
}

bool EagerCall::read_tensor(nb::handle tensor, std::pmr::vector<TensorView>& views) {
  if (!torch_.is_plain_tensor(tensor)) return false;
  if (const std::optional<TensorView> view = torch_.try_view(tensor)) {
    views.push_back(*view);
    return true;
  }
  if (torch_.is_on_cpu(tensor)) return false;
  // Off the CPU, routes look at the first tensor's type and sizes alone.
  if (!tensor.is(tensors[0])) return request.device != ops::Device::cpu;
  const bool ascend = nb::cast<std::string>(tensor.attr("device").attr("type")) == "npu";
  request.device = ascend ? ops::Device::ascend : ops::Device::other;
  const std::optional<DType> dtype = torch_.dtype_of(tensor.attr("dtype"));
  if (!dtype || !views.empty()) return dtype.has_value();
  device_sizes_ = nb::cast<std::vector<int64_t>>(tensor.attr("shape"));
  views.push_back({nullptr, *dtype, device_sizes_});
  return true;
}

ops::Obstacle EagerCall::read_rest(ops::Request&) {
  constexpr ops::Obstacle unusual = "a tensor is not plain memory on the CPU";
  if (request.op->family == ops::Family::cat)
    tensors.assign(items_of(arguments[0]).begin(), items_of(arguments[0]).end());
  if (out && request.op->family == ops::Family::split) outs.assign(items_of(out).begin(), items_of(out).end());
  if (out && request.op->family != ops::Family::split) outs = {out};
  const auto read_into = [&](std::pmr::vector<TensorView>& views, std::span<const nb::handle> all) {
    return std::ranges::all_of(all.subspan(views.size()),
                               [&](nb::handle tensor) { return read_tensor(tensor, views); });
  };
  if (!read_into(request.tensors, tensors) || !read_into(request.out, outs)) return unusual;

  const auto any = [](std::span<const nb::handle> all, auto test) { return std::ranges::any_of(all, test); };
  const auto is_lazy = [&](nb::handle tensor) { return torch_.is_lazy(tensor); };
  const auto is_unbacked = [](const TensorView& view) { return view.data == nullptr && view.elements() > 0; };
  if (any(tensors, is_lazy) || any(outs, is_lazy) || std::ranges::any_of(request.tensors, is_unbacked)) return unusual;
  if (below_dispatcher_) return nullptr;

  if (torch_.is_intercepted()) return "a PyTorch mode or transform must see the call";
  const auto requires_grad = [&](nb::handle tensor) { return torch_.requires_grad(tensor); };
  const auto is_inference = [](nb::handle tensor) { return tensor.attr("is_inference")().is(Py_True); };
  const std::span<const nb::handle> written = request.form == ops::Form::in_place ? std::span(tensors).first(1) : outs;
  needs_dispatcher = torch_.is_observed() || any(written, is_inference) ||
                     (torch_.is_grad_enabled() && (any(tensors, requires_grad) || any(outs, requires_grad)));
  return nullptr;
}

bool EagerCall::device_has(std::string_view op) {
  return request.device == ops::Device::cpu || nb::cast<bool>(form_.attr("device_has")(op, request.form, tensors[0]));
}

const ops::Cann& EagerCall::cann() { return nb::cast<const ops::Cann&>(form_.attr("cann")()); }

}  // namespace axfuse
