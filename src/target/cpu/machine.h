#pragma once

#include <string>

#include "ir/graph.h"
#include "ir/launch.h"

namespace axfuse::cpu {

/// The processor that code is generated for.
struct Machine {
  std::string triple;
  std::string name;      ///< as LLVM calls it
  std::string features;  ///< in LLVM's syntax
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t streaming_traffic = last_cache_bytes;  ///< the traffic from which results bypass the cache
  bool has_fma = false;
  bool converts_float16 = false;

  /// This processor, using vectors of at most `widest` bytes.
  [[nodiscard]] static Machine host(int widest = 64);

  [[nodiscard]] ProductPolicy products(ProductPolicy::Use use) const;
  /// How many 32-bit values a vector holds.
  [[nodiscard]] int lanes() const { return vector_bytes / 4; }
};

}  // namespace axfuse::cpu
