#include "lower/call.h"

#include <cmath>

#include "ir/support.h"

namespace axfuse {
namespace {

template <typename Kind>
const Kind& expect(const Argument& argument, std::string_view name) {
  const auto* value = std::get_if<Kind>(&argument.value);
  if (value == nullptr) throw Unsupported(fmt::format("this form of argument `{}` is not lowered", name));
  return *value;
}

int64_t static_value(const Size& size, std::string_view name) {
  if (!size.is_static()) throw Unsupported(fmt::format("argument `{}` is symbolic", name));
  return size.constant();
}

std::optional<Literal> literal_of(const Argument& argument) {
  if (const auto* real = std::get_if<double>(&argument.value)) return *real;
  if (const auto* flag = std::get_if<bool>(&argument.value)) return int64_t{*flag};
  const auto* size = std::get_if<Size>(&argument.value);
  if (size != nullptr && size->is_static()) return size->constant();
  return std::nullopt;
}

bool fits(Literal literal, DType dtype) {
  const double value = as_double(literal);
  if (dtype == DType::boolean) return true;
  if (is_float(dtype)) return !std::isfinite(value) || std::abs(value) <= largest_finite(dtype);
  return value >= as_double(lowest(dtype)) && value <= as_double(highest(dtype));
}

int wrap_axis(int64_t axis, int rank) {
  rank = std::max(rank, 1);
  only_if(axis >= -rank && axis < rank, "an axis is out of range");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace

const Argument& Call::read(std::string_view name) {
  static const Argument none;
  read_.emplace(name);
  const auto found = arguments_.find(name);
  return found == arguments_.end() ? none : found->second;
}

bool Call::wants(int result) const { return result < length(results_) && results_[result]; }

const TensorType& Call::result(int position) const {
  const std::optional<TensorType>& type = results_.at(position);
  if (!type) throw Unsupported("a result that the others derive from is unused");
  return *type;
}

bool Call::has(std::string_view name) {
  const auto found = arguments_.find(name);
  return found != arguments_.end() && !std::holds_alternative<std::monostate>(found->second.value);
}

std::string_view Call::spelling(std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(names, [&](std::string_view name) { return has(name); });
  return found == names.end() ? *names.begin() : *found;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read_.emplace(name);
}

std::optional<std::string> Call::unread_argument() const {
  for (const auto& [name, argument] : arguments_) {
    if (!read_.contains(name) && !std::holds_alternative<std::monostate>(argument.value)) return name;
  }
  return std::nullopt;
}

Tensor Call::tensor(std::string_view name) { return expect<Tensor>(read(name), name); }

bool Call::is_tensor(std::string_view name) { return std::holds_alternative<Tensor>(read(name).value); }

bool Call::is_size(std::string_view name) { return std::holds_alternative<Size>(read(name).value); }

std::vector<std::optional<Tensor>> Call::optional_tensors(std::string_view name) {
  return transformed(expect<std::vector<Argument>>(read(name), name), [&](const Argument& item) {
    return std::holds_alternative<std::monostate>(item.value) ? std::nullopt
                                                              : std::optional(expect<Tensor>(item, name));
  });
}

Size Call::size(std::string_view name) { return expect<Size>(read(name), name); }

Shape Call::sizes(std::string_view name) {
  const Argument& argument = read(name);
  if (const auto* single = std::get_if<Size>(&argument.value)) return {*single};
  return transformed(expect<std::vector<Argument>>(argument, name),
                     [&](const Argument& item) { return expect<Size>(item, name); });
}

int64_t Call::integer(std::string_view name) { return static_value(size(name), name); }

std::vector<int64_t> Call::integers(std::string_view name) {
  return transformed(sizes(name), [&](const Size& size) { return static_value(size, name); });
}

std::optional<double> Call::static_number(std::string_view name) {
  const std::optional<Literal> literal = literal_of(read(name));
  return literal ? std::optional(as_double(*literal)) : std::nullopt;
}

double Call::real(std::string_view name) {
  const std::optional<double> number = static_number(name);
  return number ? *number : expect<double>(read(name), name);
}

bool Call::flag(std::string_view name) { return has(name) && real(name) != 0; }

std::string Call::string(std::string_view name) { return has(name) ? expect<std::string>(read(name), name) : ""; }

int Call::axis(std::string_view name, int rank) { return wrap_axis(integer(name), rank); }

std::vector<int> Call::axes(std::string_view name, int rank) {
  const auto given = transformed(has(name) ? integers(name) : std::vector<int64_t>{},
                                 [&](int64_t axis) { return wrap_axis(axis, rank); });
  only_if(std::set(given.begin(), given.end()).size() == given.size(), "an axis is named twice");
  return given.empty() || rank == 0 ? count_to(rank) : given;
}

Tensor Call::operand(std::string_view name, DType dtype) {
  const Argument& argument = read(name);
  if (const std::optional<Literal> literal = literal_of(argument)) {
    // Some operators wrap such a number and others raise; PyTorch knows which.
    only_if(fits(*literal, dtype), "a number is out of its type's range");
    return constant(site_, *literal, dtype);
  }
  if (const auto* size = std::get_if<Size>(&argument.value)) {
    only_if(largest_finite(dtype) >= INT32_MAX, "a symbolic number may be out of its type's range");
    if (dtype == DType::int32) expect_at_most(max(*size, -*size - 1), INT32_MAX, "a number does not fit in int32");
    return scalar(site_, *size, dtype);
  }
  return tensor(name).to(dtype);
}

Tensor Call::fill_value() {
  if (is_tensor("value") && dtype() != DType::boolean && promote(tensor("value").dtype(), dtype()) != dtype()) {
    const Tensor value = tensor("value").to(DType::float64);
    const Tensor outside =
        (value > largest_finite(dtype())) | (value < (is_unsigned(dtype()) ? 0 : -1) - largest_finite(dtype()));
    const Tensor special = is_nan(value) | eq(abs(value), std::numeric_limits<double>::infinity());
    check(is_float(dtype()) ? outside & ~special : outside | special, "the value cannot be converted without overflow");
  }
  return operand("value", dtype());
}

Tensor Call::widened(std::string_view name) {
  const Tensor value = tensor(name);
  return value.to(arithmetic_type(value.dtype()));
}

DType Call::common_type(std::string_view left, std::string_view right) {
  // Within a category, a tensor with axes outranks a 0-d tensor, which outranks a number.
  const auto ranked = [&](std::string_view name) -> std::pair<int, DType> {
    const auto& value = read(name).value;
    if (const auto* given = std::get_if<Tensor>(&value)) return {given->rank() > 0 ? 2 : 1, given->dtype()};
    if (std::holds_alternative<double>(value)) return {0, default_float_};
    return {0, std::holds_alternative<bool>(value) ? DType::boolean : DType::int64};
  };
  const auto [weak, strong] = std::minmax({ranked(left), ranked(right)});
  const bool weak_counts = weak.first == strong.first || info(weak.second).category > info(strong.second).category;
  return weak_counts ? promote(weak.second, strong.second) : strong.second;
}

void Call::check(const Tensor& bad, const Tensor& value, ErrorKind kind, const std::string& message,
                 const Size& bound) {
  const std::string location = site_.graph->origins[site_.origin].location;
  const std::string full = fmt::format("{}: {}{}", op_, message, location.empty() ? "" : " (" + location + ")");
  std::ignore =
      bad.derive(Check{{kind, full, bound}}, {bad.id(), value.expand(bad.shape()).id()}, DType::boolean, bad.shape());
}

void Call::expect_equal(const Shape& a, const Shape& b, const char* complaint) {
  only_if(a.size() == b.size(), complaint);
  for (int k = 0; k < length(a); ++k) {
    expect_at_most(a[k], b[k], complaint);
    expect_at_most(b[k], a[k], complaint);
  }
}

void Call::expect_at_most(const Size& a, const Size& b, const char* complaint, ErrorKind error) {
  if (provably_le(a, b)) return;
  only_if(!provably_le(b + 1, a), complaint);
  site_.graph->assumptions.push_back({max(a, b), b, site_.origin, complaint, error});
}

void Call::check(const Tensor& bad, const std::string& message) {
  check(bad, scalar(site_, 0, DType::int64), ErrorKind::runtime, message);
}

}  // namespace axfuse
