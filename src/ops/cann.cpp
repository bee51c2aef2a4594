#include "ops/cann.h"

#include <array>
#include <cstdio>
#include <string_view>

namespace axfuse::ops {
namespace {

/// Compares as releases follow each other. An unknown version comes before all.
std::array<int, 6> release_order(const std::string& version) {
  int major = 0;
  int minor = 0;
  int used = 0;
  if (std::sscanf(version.c_str(), "%4d.%4d.%n", &major, &minor, &used) != 2 || used == 0) return {};
  const std::string_view rest = std::string_view(version).substr(used);
  const auto number_after = [&](size_t start) {
    const size_t digit = rest.find_first_of("0123456789", start);
    return digit == std::string_view::npos ? 0 : static_cast<int>(std::strtol(&rest[digit], nullptr, 10));
  };
  const int series = rest.starts_with('T') ? 0 : (rest.starts_with("RC") ? 1 : 2);
  const size_t alpha = rest.find("alpha");
  const size_t preview = std::min(alpha, rest.find("beta"));
  const int maturity = preview == std::string_view::npos ? 2 : static_cast<int>(preview != alpha);
  return {major, minor, series, number_after(0), maturity, number_after(preview)};
}

}  // namespace

Cann::Cann(const std::string& operator_library, std::string version)
    : library_(SharedLibrary::if_present(operator_library)), version_(std::move(version)) {}

bool Cann::has(const std::string& function) const {
  return library_ && library_->has(function) && library_->has(function + "GetWorkspaceSize");
}

bool Cann::is_at_least(const std::string& version) const { return release_order(version_) >= release_order(version); }

}  // namespace axfuse::ops
