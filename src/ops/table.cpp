#include "ops/table.h"

#include <fmt/ranges.h>

#include "ops/fit.h"
#include "ops/shapes.h"

namespace axfuse::ops {
namespace {

Obstacle unless(bool holds, Obstacle obstacle) { return holds ? nullptr : obstacle; }

Obstacle no_generated_kernel(Request& request, Platform& platform) {
  if (request.device != Device::cpu) return "kernels are generated for the CPU only";
  if (request.unreadable != nullptr) return request.unreadable;
  const Obstacle unusual = platform.read_rest(request);
  return unusual != nullptr ? unusual : irregularity(request);
}

Obstacle no_scatter_add(Request& request, Platform& platform) {
  if (request.unreadable != nullptr) return request.unreadable;
  if (request.reduce != "sum" || !request.include_self) return "it equals only `sum` with `include_self=True`";
  return unless(platform.device_has("scatter_add"), "the device has no `scatter_add`");
}

Obstacle no_device_kernel(Request& request, Platform& platform) {
  return unless(platform.device_has(request.op->name), "the device has no kernel for this operator and type");
}

/// Where CANN lacks an operator, its PyTorch adapter still registers one, so only the library itself can tell.
Obstacle no_device_kernel_besides_cann(Request& request, Platform& platform) {
  return request.device == Device::ascend ? "on Ascend, CANN decides" : no_device_kernel(request, platform);
}

constexpr Obstacle not_ascend = "the tensors are not on an Ascend device";

Obstacle no_cann_scatter_reduce(Request& request, Platform& platform) {
  if (request.device != Device::ascend) return not_ascend;
  const bool present =
      platform.cann().has(request.form == Form::in_place ? "aclnnInplaceScatterReduce" : "aclnnScatterReduce");
  return present ? no_device_kernel(request, platform) : "libopapi.so lacks the operator, which came with CANN 9.2.0";
}

Obstacle no_cann_split(Request& request, Platform& platform) {
  if (request.device != Device::ascend) return not_ascend;
  if (!platform.cann().is_at_least("8.3.RC1")) return "it needs CANN 8.3.RC1";
  return platform.cann().has("aclnnSplitWithSize") ? no_device_kernel(request, platform)
                                                   : "libopapi.so lacks the operator";
}

Obstacle no_copy_per_piece(Request& request, Platform&) {
  return unless(request.device == Device::ascend, "elsewhere the device's own kernel does this");
}

std::vector<Operator> make_table() {
  using Role = Parameter::Role;
  const Parameter self{"Tensor", "self", Role::tensor};
  const Parameter dim{"int", "dim", Role::dim};
  const Parameter first_dim{"int", "dim", Role::dim, "0"};
  const Parameter index{"Tensor", "index", Role::tensor};
  const Parameter src{"Tensor", "src", Role::tensor};
  const Parameter source{"Tensor", "source", Role::tensor};
  const Parameter reduce{"str", "reduce", Role::reduce};
  const Parameter include_self{"bool", "include_self", Role::include_self, "True", true};
  const Parameter alpha{"Scalar", "alpha", Role::alpha, "1", true};
  const Parameter sparse_grad{"bool", "sparse_grad", Role::ignored, "False", true};
  const Parameter split_sizes{"SymInt[]", "split_sizes", Role::split_sizes};
  const Parameter tensors{"Tensor[]", "tensors", Role::tensors};

  const auto kernel = [](Obstacle (*misfit)(const Request&)) {
    return Route{"kernel", Action::kernel, "A generated kernel, on the CPU, where it is faster", no_generated_kernel,
                 misfit};
  };
  const Route scatter_add{"scatter_add", Action::scatter_add, "`scatter_add`, for `sum` with `include_self=True`",
                          no_scatter_add};
  const Route cann_scatter_reduce{"aclnnScatterReduce", Action::device,
                                  "On Ascend, if `libopapi.so` has it (in place: `aclnnInplaceScatterReduce`) and its "
                                  "`GetWorkspaceSize` twin, as from CANN 9.2.0",
                                  no_cann_scatter_reduce};
  const Route cann_split{"aclnnSplitWithSize", Action::device,
                         "On Ascend from CANN 8.3.RC1, for a matrix of over 65,536 columns in 33 to 64 pieces, with at "
                         "most 8 rows of float32 or 16 of 16-bit floats",
                         no_cann_split, cann_split_misfit};
  const Route copy_per_piece{"copy_per_piece", Action::copy_per_piece, "On Ascend, one copy for each piece",
                             no_copy_per_piece};
  const Route device{"device", Action::device, "The device's own kernel", no_device_kernel};
  const Route device_besides_cann{device.name, device.action, device.summary, no_device_kernel_besides_cann};
  const Route cpu{"cpu", Action::cpu, "PyTorch's CPU kernel, with the result copied back and one warning",
                  [](Request&, Platform&) -> Obstacle { return nullptr; }};

  // clang-format off
  return {
      {"scatter_reduce", "two", Family::scatter_elements, {self, dim, index, src, reduce, include_self},
       {"sum", "prod", "mean", "amax", "amin"},
       {kernel(scatter_misfit), scatter_add, cann_scatter_reduce, device_besides_cann, cpu}},
      {"scatter_add", "", Family::scatter_elements, {self, dim, index, src}, {},
       {kernel(scatter_misfit), device, cpu}},
      {"index_add", "", Family::scatter_slices, {self, dim, index, source, alpha}, {},
       {kernel(scatter_misfit), device, cpu}},
      {"index_reduce", "", Family::scatter_slices, {self, dim, index, source, reduce, include_self},
       {"prod", "mean", "amax", "amin"},
       {kernel(scatter_misfit), device, cpu}},
      {"gather", "", Family::gather_elements, {self, dim, index, sparse_grad}, {},
       {kernel(gather_misfit), device, cpu}},
      {"index_select", "", Family::gather_slices, {self, dim, index}, {},
       {kernel(gather_misfit), device, cpu}},
      {"split_with_sizes_copy", "", Family::split, {self, split_sizes, first_dim}, {},
       {kernel(split_misfit), cann_split, copy_per_piece, device_besides_cann, cpu}},
      {"cat", "", Family::cat, {tensors, first_dim}, {},
       {kernel(cat_misfit), device, cpu}},
  };
  // clang-format on
}

}  // namespace

std::span<const Operator> operators() {
  static const std::vector<Operator> table = make_table();
  return table;
}

std::vector<Form> Operator::forms() const {
  std::vector<Form> all = {Form::functional, Form::out};
  if (scatters()) all.push_back(Form::in_place);
  return all;
}

std::string Operator::name_of(Form form) const { return std::string(name) + (form == Form::in_place ? "_" : ""); }

std::string Operator::overload_of(Form form) const {
  if (form != Form::out) return std::string(overload);
  return overload.empty() ? "out" : std::string(overload) + "_out";
}

std::string Operator::schema(Form form) const {
  const bool many = family == Family::split;
  std::vector<Parameter> all = parameters;
  if (form == Form::in_place) all[0].type = "Tensor(a!)";
  if (form == Form::out)
    all.push_back({many ? "Tensor(a!)[]" : "Tensor(a!)", "out", Parameter::Role::ignored, {}, true});
  std::vector<std::string> listed;
  for (const Parameter& parameter : all) {
    if (parameter.keyword_only) add_unique(listed, std::string("*"));
    listed.push_back(fmt::format("{} {}{}{}", parameter.type, parameter.name, parameter.preset.empty() ? "" : "=",
                                 parameter.preset));
  }
  const std::string variant = overload_of(form);
  const char* fresh = many ? "Tensor[]" : "Tensor";
  const char* given = many ? "()" : "Tensor(a!)";
  return fmt::format("aten::{}{}{}({}) -> {}", name_of(form), variant.empty() ? "" : ".", variant,
                     fmt::join(listed, ", "), form == Form::functional ? fresh : given);
}

}  // namespace axfuse::ops
