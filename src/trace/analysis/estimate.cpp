#include "trace/analysis/estimate.h"

#include <algorithm>
#include <cmath>

#include "trace/analysis/operators.h"
#include "trace/input/decimal.h"

namespace axfuse::trace {
namespace {

/// Under the names of Kineto and of Ascend, in lower case. Zero for what is no tensor.
int element_bytes(std::string_view type) {
  constexpr std::pair<std::string_view, int> sizes[] = {{"complex<double>", 16},
                                                        {"complex128", 16},
                                                        {"complex", 8},
                                                        {"double", 8},
                                                        {"long", 8},
                                                        {"64", 8},
                                                        {"16", 2},
                                                        {"half", 2},
                                                        {"short", 2},
                                                        {"8", 1},
                                                        {"bool", 1},
                                                        {"char", 1},
                                                        {"float", 4},
                                                        {"int", 4}};
  for (const auto& [part, bytes] : sizes) {
    if (mentions(type, part)) return bytes;
  }
  return 0;
}

struct Operand {
  std::vector<double> sizes;
  double elements = 1;
  double bytes = 0;
};

std::vector<Operand> tensors_of(const Texts& texts, Text shapes, Text types) {
  const std::string lower_types = lower_case(texts[types]);
  const std::vector<std::string_view> type_list = split(lower_types, ';');
  const std::vector<std::string_view> shape_list = split(texts[shapes], ';');
  std::vector<Operand> tensors;
  for (size_t k = 0; k < std::min(type_list.size(), shape_list.size()); ++k) {
    const int width = element_bytes(type_list[k]);
    if (width == 0) continue;
    Operand& tensor = tensors.emplace_back();
    for (const std::string_view size : split(shape_list[k], ',')) {
      if (size.empty()) continue;
      tensor.sizes.push_back(std::max(parse_real(trimmed(size)).value_or(0), 0.0));
      tensor.elements *= tensor.sizes.back();
    }
    tensor.bytes = tensor.elements * width;
  }
  return tensors;
}

double total_bytes(const std::vector<Operand>& tensors) {
  double total = 0;
  for (const Operand& tensor : tensors) total += tensor.bytes;
  return total;
}

struct Effort {
  double bytes = 0;
  double operations = 0;
};

/// Each element of the left matrix meets each column of the result once.
Effort product_effort(std::string_view name, const std::vector<Operand>& inputs, const std::vector<Operand>& outputs) {
  const size_t first = name.ends_with("addmm") || name.ends_with("baddbmm") ? 1 : 0;
  if (inputs.size() < first + 2) return {};
  const Operand& left = inputs[first];
  const Operand& right = inputs[first + 1];
  if (!outputs.empty()) {
    // Results of a higher rank may be in one of Ascend's blocked layouts, whose last size is not the column count.
    const std::vector<double>& result = outputs.front().sizes;
    const bool is_plain = result.size() == 2 || result.size() == 3;
    return {total_bytes(inputs) + total_bytes(outputs), is_plain ? left.elements * result.back() : 0};
  }
  if (right.sizes.size() < 2 || left.sizes.size() < right.sizes.size() || left.elements == 0) return {};
  const double columns = name.ends_with("linear") ? right.sizes.front() : right.sizes.back();
  return {total_bytes(inputs) + left.bytes / left.sizes.back() * columns, left.elements * columns};
}

Effort effort_of(const Texts& texts, const Detail& detail, Work work) {
  const std::vector<Operand> inputs = tensors_of(texts, detail.input_shapes, detail.input_types);
  const std::vector<Operand> outputs = tensors_of(texts, detail.output_shapes, detail.output_types);
  if (inputs.empty()) return {};
  if (work == Work::product) return product_effort(texts[detail.type], inputs, outputs);
  const Operand& largest = *std::ranges::max_element(inputs, {}, &Operand::elements);
  // Kineto records no outputs. These kinds write as much as their largest input, or next to nothing.
  const bool writes_as_much = work == Work::elementwise || work == Work::normalization;
  const double written = !outputs.empty() ? total_bytes(outputs) : writes_as_much ? largest.bytes : 0;
  if (work == Work::overwrite) return {outputs.empty() ? total_bytes(inputs) : written, 0};
  double results = 0;
  for (const Operand& output : outputs) results += output.elements;
  return {total_bytes(inputs) + written, std::max(largest.elements, results)};
}

}  // namespace

void estimate_work(Trace& trace) {
  std::map<Text, Work> kinds;
  for (Detail& detail : trace.details) {
    if (detail.bytes != 0 || detail.input_shapes == Text::empty) continue;
    const auto [kind, added] = kinds.try_emplace(detail.type);
    if (added) kind->second = classify(trace.texts[detail.type]);
    // The others read an unknown part of their inputs, or do an unknown amount with each element.
    constexpr Work predictable[] = {Work::elementwise, Work::overwrite, Work::reduction, Work::normalization,
                                    Work::product};
    if (std::ranges::count(predictable, kind->second) == 0) continue;
    const Effort effort = effort_of(trace.texts, detail, kind->second);
    if (!std::isfinite(effort.bytes + effort.operations)) continue;
    detail.bytes = effort.bytes;
    detail.operations = effort.operations;
  }
}

}  // namespace axfuse::trace
