#pragma once

#include <atomic>

#include "target/cuda/gpu.h"
#include "target/cuda/source.h"

namespace axfuse::cuda {

/// Launches the fastest form of a kernel that a call's addresses and sizes allow. A form is compiled when a call first
/// needs it.
class Launcher final : public DeviceKernel {
 public:
  /// `aligned` moves packs where it can, and `general` serves any call.
  Launcher(Gpu gpu, std::string name, std::vector<EmptyAxisGuard> guards, Source aligned, Source general);

  [[nodiscard]] Report launch(std::span<const int64_t> symbols, std::span<void* const> addresses,
                              void* stream) const override;

  /// The source of the form that the hinted sizes need.
  [[nodiscard]] std::string usual_source() const;

 private:
  struct Form {
    Source source;
    mutable std::array<std::atomic<Driver::Function>, 2> functions;  ///< with narrow and wide indices
  };

  Gpu gpu_;
  Form aligned_, general_;
};

}  // namespace axfuse::cuda
