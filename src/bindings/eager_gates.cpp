#include "bindings/eager_gates.h"

namespace axfuse {
namespace {

/// One form of an operator.
struct Gate {
  const ops::Operator* op;
  ops::Form form;
  layouts::OperatorName name;
  const void* entry;
  layouts::Kernel replaced, routed;
};

struct GateTable {
  TorchDispatcher torch;
  const ops::Overrides* overrides;
  std::vector<Gate> gates;
};

/// A kernel can only carry state in a subclass of one of PyTorch's, so the gates' is as global as the dispatcher.
std::optional<GateTable> gate_table;

/// A call as the dispatcher passes it. It is read only to learn whether a generated kernel may take it: the entry
/// behind the gate decides again, and also knows `alpha`.
class GatedCall final : public ops::Platform {
 public:
  GatedCall(const GateTable& table, const Gate& gate) : table_(table), request_{gate.op, gate.form} {
    request_.tensors.reserve(3);
  }

  [[nodiscard]] bool is_for_pytorch(const layouts::Stack& stack) {
    const std::vector<ops::Parameter>& parameters = request_.op->parameters;
    const bool has_out = request_.form == ops::Form::out;
    const std::span<const layouts::Value> arguments = std::span(stack).last(parameters.size() + (has_out ? 1 : 0));
    if (has_out) outs_ = request_.op->family == ops::Family::split ? arguments.back().list->items : arguments.last(1);
    for (int k = 0; k < length(parameters); ++k) {
      if (!read(parameters[k].role, arguments[k])) return true;
    }
    const ops::Route* route = ops::choose(request_, *this, *table_.overrides);
    return route != nullptr && route->action != ops::Action::kernel;
  }

  /// Judges `cat` by its fit test alone.
  [[nodiscard]] bool is_for_pytorch(const layouts::TensorList& pieces, int64_t dim) {
    if (pieces.kind != layouts::TensorList::array || pieces.count == 0) return false;
    request_.pieces = static_cast<int64_t>(pieces.count);
    request_.dim = dim;
    return !read_tensor(pieces.first, request_.tensors) ||
           ops::misfit_of(request_.op->routes.front(), request_, *table_.overrides) != nullptr;
  }

  ops::Obstacle read_rest(ops::Request& request) override {
    const auto read_into = [&](std::pmr::vector<TensorView>& views, std::span<const layouts::Value> tensors) {
      return std::ranges::all_of(tensors, [&](const layouts::Value& value) { return read_tensor(&value, views); });
    };
    return read_into(request.tensors, unread_) && read_into(request.out, outs_) ? nullptr : "a type has no kernels";
  }
  bool device_has(std::string_view) override { return true; }
  const ops::Cann& cann() override { throw std::logic_error("a gate sees only tensors on the CPU"); }

 private:
  bool read(ops::Parameter::Role role, const layouts::Value& value) {
    using Role = ops::Parameter::Role;
    switch (role) {
      case Role::tensors:
        request_.pieces = length(value.list->items);
        if (request_.pieces == 0) return false;
        unread_ = std::span(value.list->items).subspan(1);
        return read_tensor(value.list->items.data(), request_.tensors);
      case Role::tensor:
        // Fit tests look at no more than the first two.
        if (request_.tensors.size() < 2) return read_tensor(&value, request_.tensors);
        unread_ = {&value, 1};
        break;
      case Role::dim:
        request_.dim = value.integer;
        break;
      case Role::split_sizes:
        request_.pieces = length(value.list->items);
        request_.split_sizes = transformed(value.list->items, [](const layouts::Value& size) { return size.integer; });
        return request_.pieces > 0;
      case Role::reduce:
        request_.reduce = value.string->text;
        break;
      case Role::include_self:
        request_.include_self = value.truth;
        break;
      case Role::alpha:
      case Role::ignored:
        break;
    }
    return true;
  }

  bool read_tensor(const void* tensor, std::pmr::vector<TensorView>& views) const {
    const std::optional<TensorView> view = table_.torch.view(tensor);
    if (view) views.push_back(*view);
    return view.has_value();
  }

  const GateTable& table_;
  ops::Request request_;
  std::span<const layouts::Value> unread_, outs_;
};

void boxed_gate(void*, const layouts::OperatorHandle& op, layouts::DispatchKeySet keys, layouts::Stack* stack) {
  const Gate& gate = *std::ranges::find(gate_table->gates, op.entry, &Gate::entry);
  const layouts::Kernel& next = GatedCall(*gate_table, gate).is_for_pytorch(*stack) ? gate.replaced : gate.routed;
  next.boxed(next.functor, op, keys, stack);
}

/// Boxing many small pieces would take a tenth as long as joining them, so `cat` is tested before that. Only the
/// dispatcher can box a call, which it does on the way to the boxed gate under the spare key.
template <auto redispatch, typename Result, typename... Out>
Result cat_gate(void*, layouts::DispatchKeySet keys, const layouts::TensorList& pieces, int64_t dim, Out&... out) {
  const Gate& gate = *std::ranges::find_if(gate_table->gates, [](const Gate& row) {
    return row.op->family == ops::Family::cat && (row.form == ops::Form::out) == (sizeof...(Out) > 0);
  });
  if (!GatedCall(*gate_table, gate).is_for_pytorch(pieces, dim))
    return (gate_table->torch.*redispatch)(gate_table->torch.spare_keys, pieces, dim, out...);
  const auto replaced = reinterpret_cast<decltype(&cat_gate<redispatch, Result, Out...>)>(gate.replaced.unboxed);
  return replaced(gate.replaced.functor, keys, pieces, dim, out...);
}

void* unboxed_gate(const Gate& gate) {
  if (gate.op->family != ops::Family::cat || gate.replaced.unboxed == nullptr) return nullptr;
  using layouts::Tensor;
  return gate.form == ops::Form::out
             ? reinterpret_cast<void*>(&cat_gate<&TorchDispatcher::redispatch_cat_out, Tensor&, Tensor>)
             : reinterpret_cast<void*>(&cat_gate<&TorchDispatcher::redispatch_cat, Tensor>);
}

}  // namespace

EagerGates::EagerGates(const ops::Overrides& overrides, nb::handle interface) {
  GateTable table{TorchDispatcher(interface), &overrides, {}};
  for (const ops::Operator& op : ops::operators()) {
    for (const ops::Form form : op.forms()) {
      const layouts::OperatorName name{"aten::" + op.name_of(form), op.overload_of(form)};
      const void* entry = table.torch.find(name);
      table.gates.push_back({&op, form, name, entry, table.torch.cpu_kernel(entry), {}});
    }
  }
  gate_table = std::move(table);
}

void EagerGates::install() {
  const TorchDispatcher& torch = gate_table->torch;
  for (Gate& gate : gate_table->gates) {
    gate.routed = torch.cpu_kernel(gate.entry);
    void* unboxed = unboxed_gate(gate);
    if (unboxed != nullptr) registrations_.push_back(torch.add(gate.name, torch.spare_key, {.boxed = boxed_gate}));
    registrations_.push_back(torch.add(gate.name, torch.cpu_key, {.boxed = boxed_gate, .unboxed = unboxed}));
  }
}

void EagerGates::remove() {
  for (; !registrations_.empty(); registrations_.pop_back()) registrations_.back().undo();
}

}  // namespace axfuse
