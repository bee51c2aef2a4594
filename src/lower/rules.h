#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lower/call.h"

namespace axfuse {

/// The results of an operator. Each may still differ from its declared type in dtype and in unit axes.
using Outputs = std::vector<std::optional<Tensor>>;
using Rule = std::function<Outputs(Call&)>;

/// Lowering rules by ATen operator name. One rule serves all overloads of a name.
class Rules {
 public:
  /// `rule` returns `Outputs` or a single `Tensor`.
  template <typename Function>
  void add(std::initializer_list<std::string> names, Function rule) {
    for (const std::string& name : names) insert(name, [rule](Call& call) { return Outputs{rule(call)}; });
  }
  /// For operators that PyTorch refuses to run on integers.
  template <typename Function>
  void add_real(std::initializer_list<std::string> names, Function rule) {
    add(names, [rule](Call& call) {
      only_if(std::ranges::all_of(call.results(), [](const auto& type) { return !type || is_float(type->dtype); }),
              "the result is not a float");
      return rule(call);
    });
  }
  [[nodiscard]] const std::map<std::string, Rule>& by_name() const { return rules_; }

 private:
  void insert(const std::string& name, Rule rule);

  std::map<std::string, Rule> rules_;
};

void add_arithmetic_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_special_rules(Rules& rules);
void add_scan_rules(Rules& rules);
void add_activation_rules(Rules& rules);
void add_creation_rules(Rules& rules);
void add_view_rules(Rules& rules);
void add_assembly_rules(Rules& rules);
void add_gather_rules(Rules& rules);
void add_scatter_rules(Rules& rules);
void add_ranking_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_normalization_rules(Rules& rules);
void add_pooling_rules(Rules& rules);
void add_embedding_bag_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_attention_rules(Rules& rules);
void add_loss_rules(Rules& rules);

}  // namespace axfuse
