#pragma once

#include "bindings/eager_dispatcher.h"
#include "ops/choose.h"

namespace axfuse {

/// C++ kernels in front of the Python ones that route PyTorch's own calls on the CPU. Entering Python from the
/// dispatcher takes longer than a small call does, so a gate hands what no generated kernel would take straight to the
/// kernel that was replaced. Only one set may be installed at a time.
class EagerGates {
 public:
  /// Notes the kernels that are about to be replaced. They and `overrides` must last until `remove`.
  EagerGates(const ops::Overrides& overrides, nb::handle interface);

  /// Stands in front of the kernels that have been registered since.
  void install();
  void remove();

 private:
  std::vector<layouts::Registration> registrations_;
};

}  // namespace axfuse
