#include "target/cpu/machine.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>
#include <vector>

namespace axfuse::cpu {

Machine Machine::host(int widest) {
  Machine machine{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str()};
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  std::vector<std::string> features;
  for (const auto& feature : present) features.push_back((feature.getValue() ? "+" : "-") + feature.getKey().str());
  std::ranges::sort(features);

  const llvm::Triple triple(machine.triple);
  if (triple.isX86()) {
    const bool avx512 =
        widest >= 64 && present.lookup("avx512bw") && present.lookup("avx512dq") && present.lookup("avx512vl");
    const bool avx2 = widest >= 32 && present.lookup("avx2");
    machine.vector_bytes = avx512 ? 64 : (avx2 ? 32 : 16);
    machine.vector_registers = avx512 ? 32 : 16;
    machine.has_fma = avx2 && present.lookup("fma");
    machine.converts_float16 = avx2 && present.lookup("f16c");
    // Stores of less than a line bypass the cache so slowly that it pays to keep a part of a larger result in it.
    if (!avx512) machine.streaming_traffic += machine.streaming_traffic / 2;
    // Switching a feature off also switches off those that build on it.
    if (!avx512) features.emplace_back(avx2 ? "-avx512f" : "-avx");
    // LLVM masks bytes with these. They have no AVX encoding, and each takes hundreds of cycles among those that do.
    features.emplace_back("-sse4a");
  } else {
    machine.has_fma = machine.converts_float16 = triple.isAArch64();
    machine.vector_registers = 32;
  }
  machine.features = fmt::format("{}", fmt::join(features, ","));
  return machine;
}

ProductPolicy Machine::products(ProductPolicy::Use use) const {
  using Units = ProductPolicy::Units;
  const auto units = [&](const char* for_vectors, const char* for_matrices) {
    const auto has = [&](const char* feature) { return features.find(feature) != std::string::npos; };
    return has(for_matrices) ? Units::matrices : (has(for_vectors) ? Units::vectors : Units::none);
  };
  return {.use = use,
          // A panel is as wide as a product's block of totals.
          .panel_bytes = vector_registers / 8 * vector_bytes,
          .is_measured = vector_bytes >= 32,
          .blas_fills_vectors = vector_bytes < 64 || !name.starts_with("znver"),
          .bfloat16 = units("+avx512bf16", "+amx-bf16"),
          .float16 = units("+avx512fp16", "+amx-fp16")};
}

}  // namespace axfuse::cpu
