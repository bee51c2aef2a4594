#pragma once

#include <functional>
#include <string>

#include "trace/model.h"

namespace axfuse::trace {

/// Is told how many bytes of how many have been read. It may throw to stop the read.
using Progress = std::function<void(int64_t, int64_t)>;

/// Reads a trace file, or a folder of them as one run. Throws a `TraceError` that names the file and the cause.
[[nodiscard]] Trace load(const std::string& path, const Progress& progress = {});

}  // namespace axfuse::trace
