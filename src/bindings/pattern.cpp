#include "bindings/pattern.h"

#include "bindings/torch_api.h"
#include "ir/support.h"

namespace axfuse {

ValuePattern::ValuePattern(nb::handle value, std::vector<NodeId>& operands) : value_(nb::borrow(value)) {
  if (nb::isinstance<NodeHandle>(value)) {
    value_ = Operand{operands.size()};
    operands.push_back(nb::cast<NodeHandle>(value).id);
  } else if (nb::isinstance<Size>(value)) {
    value_ = nb::cast<Size>(value);
  } else if (const bool is_dict = nb::isinstance<nb::dict>(value);
             is_dict || nb::isinstance<nb::list>(value) || PyTuple_CheckExact(value.ptr())) {
    using Kind = Container::Kind;
    Container container{is_dict ? Kind::dict : (nb::isinstance<nb::list>(value) ? Kind::list : Kind::tuple)};
    for (const nb::handle item : is_dict ? nb::borrow<nb::dict>(value).items() : nb::borrow(value))
      container.items.emplace_back(item, operands);
    const auto is_fixed = [](const ValuePattern& item) { return std::holds_alternative<nb::object>(item.value_); };
    if (!std::ranges::all_of(container.items, is_fixed)) value_ = std::move(container);
  }
}

nb::object ValuePattern::fill(std::span<const nb::object> objects, std::span<const NodeId> operands,
                              std::span<const int64_t> symbols) const {
  if (const auto* fixed = std::get_if<nb::object>(&value_)) return *fixed;
  if (const auto* operand = std::get_if<Operand>(&value_)) return objects[operands[operand->position]];
  if (const auto* size = std::get_if<Size>(&value_)) return nb::int_(size->evaluate(symbols));
  const auto& [kind, items] = std::get<Container>(value_);
  nb::object result = checked(kind == Container::Kind::list ? PyList_New(length(items)) : PyTuple_New(length(items)));
  PyObject** slots = PySequence_Fast_ITEMS(result.ptr());
  for (const ValuePattern& item : items) *slots++ = item.fill(objects, operands, symbols).release().ptr();
  return kind == Container::Kind::dict ? nb::handle(&PyDict_Type)(result) : result;
}

}  // namespace axfuse
