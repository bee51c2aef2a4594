#pragma once

#include <span>
#include <string>

#include "ops/cann.h"
#include "ops/request.h"

namespace axfuse::ops {

/// What routes ask of the framework about one call.
class Platform {
 public:
  Platform() = default;
  Platform(const Platform&) = delete;
  Platform& operator=(const Platform&) = delete;
  virtual ~Platform() = default;

  /// Completes the request, and says what would keep a kernel from standing in for the framework.
  virtual Obstacle read_rest(Request& request) = 0;
  /// Whether the call's device has a kernel of its own for an operator, in the call's form and type.
  virtual bool device_has(std::string_view op) = 0;
  virtual const Cann& cann() = 0;
};

enum class Action : uint8_t { kernel, scatter_add, copy_per_piece, device, cpu };

struct Route {
  std::string_view name;
  Action action;
  std::string_view summary;  ///< for the manual
  Obstacle (*unavailable)(Request&, Platform&);
  Obstacle (*misfit)(const Request&) = [](const Request&) -> Obstacle { return nullptr; };
};

struct Parameter {
  enum class Role : uint8_t { tensor, tensors, dim, split_sizes, reduce, include_self, alpha, ignored };
  std::string_view type, name;
  Role role;
  std::string_view preset;  ///< the default, if there is one
  bool keyword_only = false;
};

/// How an operator addresses its tensors, which decides its rules for shapes and its kernels.
enum class Family : uint8_t { scatter_elements, scatter_slices, gather_elements, gather_slices, split, cat };

struct Operator {
  std::string_view name;
  std::string_view overload;  ///< of the functional and in-place forms
  Family family;
  std::vector<Parameter> parameters;
  std::vector<std::string_view> reductions;
  std::vector<Route> routes;  ///< in the order in which they are tried

  [[nodiscard]] bool scatters() const { return family == Family::scatter_elements || family == Family::scatter_slices; }
  [[nodiscard]] bool moves_pieces() const { return family == Family::split || family == Family::cat; }
  [[nodiscard]] std::vector<Form> forms() const;
  [[nodiscard]] std::string name_of(Form form) const;
  [[nodiscard]] std::string overload_of(Form form) const;
  /// As PyTorch prints it.
  [[nodiscard]] std::string schema(Form form) const;
};

[[nodiscard]] std::span<const Operator> operators();

}  // namespace axfuse::ops
