#include "target/cuda/code.h"

#include "ir/support.h"

namespace axfuse::cuda {
namespace {

/// A size below this shapes the code, so it is worth a function of its own.
constexpr int64_t short_size = 32;

bool is_short(const Size& size) {
  return size.is_static() && size.constant() > -short_size && size.constant() < short_size;
}

}  // namespace

void Conditions::add(const Conditions& other) {
  for (const auto& multiple : other.multiples) add_unique(multiples, multiple);
  for (const Size& magnitude : other.magnitudes) add_unique(magnitudes, magnitude);
}

std::string Code::named(const std::string& expression, int version) {
  const std::string key = fmt::format("{} {}", version, expression);
  if (std::optional<std::string> known = recall(key)) return *known;
  std::string name = new_name();
  line("const auto {} = {};", name, expression);
  remember(key, name);
  return name;
}

std::string Code::variable(const std::string& start) {
  std::string name = new_name();
  line("auto {} = {};", name, start);
  return name;
}

void Code::block(const std::string& header, const std::function<void()>& body) {
  line("{} {{", header);
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  line("}}");
}

void Code::guarded(const std::string& condition, const std::string& statement) {
  line("{}{};", condition.empty() ? "" : fmt::format("if ({}) ", condition), statement);
}

std::optional<std::string> Code::recall(const std::string& key) const {
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  return std::nullopt;
}

std::string Code::number(const LaunchArgument& argument) {
  if (argument.buffer < 0 && is_short(argument.value)) return fmt::format("i64({})", argument.value.constant());
  add_unique(arguments_, argument);
  return fmt::format("k{}", position_of(arguments_, argument));
}

std::string Code::index(const Size& size) {
  return is_short(size) ? size.text() : fmt::format("Index({})", number({-1, size}));
}

void Code::require_multiple(const LaunchArgument& argument, int factor) {
  if (factor > 1 && (argument.buffer >= 0 || !argument.value.is_static()))
    add_unique(conditions_.multiples, {argument, factor});
}

void Code::require_room(const Size& magnitude) { add_unique(conditions_.magnitudes, magnitude); }

}  // namespace axfuse::cuda
