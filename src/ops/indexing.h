#pragma once

#include <map>
#include <memory>

#include "compile.h"
#include "ops/request.h"

namespace axfuse::ops {

/// The compiled gathers and scatters of eager calls.
///
/// One program serves all calls with the same types and layouts whose sizes lie within a factor of four, which is what
/// its schedule depends on. Programs for other sizes mostly share their machine code.
class IndexingPrograms {
 public:
  explicit IndexingPrograms(cpu::Jit jit) : jit_(std::move(jit)) {}

  /// The program for a regular request. Its inputs are the request's tensors and then `alpha_bits`, and its output is
  /// the result, unless that is written in place.
  [[nodiscard]] std::shared_ptr<const Compiled> find(const Request& request);

 private:
  cpu::Jit jit_;
  std::map<std::vector<int64_t>, std::shared_ptr<const Compiled>> programs_;
};

/// `alpha` as the integer input of a program: itself, or for a float tensor the bits of a float64.
[[nodiscard]] int64_t alpha_bits(const Request& request);

}  // namespace axfuse::ops
