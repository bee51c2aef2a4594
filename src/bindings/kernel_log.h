#pragma once

#include <nanobind/nanobind.h>

#include <span>

#include "explain.h"

namespace axfuse {

/// Notes a launch, if `axfuse.profile` is recording. The caller holds the GIL.
void log_launch(const Explanation::KernelNote& kernel, std::span<const int64_t> symbols);

void bind_kernel_log(nanobind::module_& module);

}  // namespace axfuse
