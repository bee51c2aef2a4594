#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuse/nest.h"
#include "ir/launch.h"

namespace axfuse::cuda {

/// What must hold at run time for code to be right.
struct Conditions {
  std::vector<std::pair<LaunchArgument, int>> multiples;  ///< of these powers of two
  std::vector<Size> magnitudes;                           ///< that `Index` must hold

  void add(const Conditions& other);
};

/// The body of a device function as it is written. It names argument `n` as `kn`.
///
/// An expression is computed once in a scope, so a thread's lanes share what they have in common, and a nest reuses
/// what an earlier one loaded or computed.
class Code {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += std::string(2 * scopes_.size(), ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  /// The name of a constant with this value.
  template <typename... Args>
  std::string value(fmt::format_string<Args...> format, Args&&... args) {
    return named(fmt::format(format, std::forward<Args>(args)...));
  }
  /// As `value`. Expressions that read memory are the same only if `version` is.
  std::string named(const std::string& expression, int version = 0);
  /// The name of a new variable.
  std::string variable(const std::string& start);
  std::string new_name() { return fmt::format("v{}", names_++); }

  /// Writes `header { body }`, and then forgets the names of the body.
  void block(const std::string& header, const std::function<void()>& body);
  /// Writes a statement that runs only where `condition` holds. An empty condition always does.
  void guarded(const std::string& condition, const std::string& statement);

  void remember(const std::string& key, std::string name) { scopes_.back()[key] = std::move(name); }
  [[nodiscard]] std::optional<std::string> recall(const std::string& key) const;

  /// An expression of type `i64`.
  std::string number(const LaunchArgument& argument);
  /// An expression of type `Index`.
  std::string index(const Size& size);
  void require_multiple(const LaunchArgument& argument, int factor);
  void require_room(const Size& magnitude);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<LaunchArgument>& arguments() const { return arguments_; }
  [[nodiscard]] const Conditions& conditions() const { return conditions_; }

 private:
  std::string text_;
  std::vector<std::map<std::string, std::string>> scopes_{1};
  int names_ = 0;
  std::vector<LaunchArgument> arguments_;
  Conditions conditions_;
};

}  // namespace axfuse::cuda
