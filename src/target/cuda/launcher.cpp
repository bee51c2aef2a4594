#include "target/cuda/launcher.h"

#include <memory_resource>

#include "ir/support.h"

namespace axfuse::cuda {
namespace {

/// A loop's counter passes its end by up to one batch of each chunk.
constexpr int64_t narrow_limit = INT32_MAX - (1 << 24);

/// About as many blocks as run at once. Shares are rounded up, so they must not be tiny.
constexpr int64_t wave_blocks = 2048;
constexpr int64_t least_share = 8;

}  // namespace

Launcher::Launcher(Gpu gpu, std::string name, std::vector<EmptyAxisGuard> guards, Source aligned, Source general)
    : DeviceKernel(std::move(name), std::move(guards)),
      gpu_(std::move(gpu)),
      aligned_{std::move(aligned)},
      general_{std::move(general)} {}

std::string Launcher::usual_source() const {
  const auto is_large = [](const Size& size) { return size.hint() > narrow_limit; };
  return aligned_.source.text(name, std::ranges::any_of(aligned_.source.conditions.magnitudes, is_large));
}

Report Launcher::launch(std::span<const int64_t> symbols, std::span<void* const> addresses, void* stream) const {
  const auto value = [&](const LaunchArgument& argument) { return argument.evaluate(symbols, addresses); };
  const auto holds = [&](const auto& multiple) { return (value(multiple.first) & (multiple.second - 1)) == 0; };
  const Form& form = std::ranges::all_of(aligned_.source.conditions.multiples, holds) ? aligned_ : general_;
  const Source& source = form.source;

  std::array<std::byte, 4096> stack;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<int64_t> given(&memory);
  const size_t parts = source.blocks.size();
  given.reserve(2 * parts + source.arguments.size());
  given.resize(parts);
  int64_t blocks = 0;
  for (const Size& count : source.blocks) blocks += given.emplace_back(count.evaluate(symbols));
  if (blocks == 0) return {};
  if (blocks > INT32_MAX) throw UserError(ErrorKind::runtime, name + " needs more than 2^31 blocks of threads");
  const int64_t waves =
      parts == 1
          ? 1
          : std::clamp<int64_t>(blocks / std::max(wave_blocks, least_share * length(source.blocks)), 1, UINT16_MAX);
  int64_t width = 0;
  for (size_t k = 0; k < parts; ++k) given[k] = width += (given[parts + k] + waves - 1) / waves;
  for (const LaunchArgument& argument : source.arguments) given.push_back(value(argument));

  const bool wide = std::ranges::any_of(source.conditions.magnitudes,
                                        [&](const Size& size) { return size.evaluate(symbols) > narrow_limit; });
  std::atomic<Driver::Function>& function = form.functions[wide ? 1 : 0];
  if (function == nullptr) function = gpu_.load(source.text(name, wide), name);
  gpu_.driver().launch(function, width, waves, source.threads, given.data(), stream);
  return {};
}

}  // namespace axfuse::cuda
