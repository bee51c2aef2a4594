// libFuzzer's entry for the trace readers and writers. The seeds choose the reader; see `scripts/fuzz_traces`.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "trace/error.h"
#include "trace/load.h"
#include "trace/output/writers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace axfuse::trace;
  static const int file = memfd_create("trace", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  try {
    const Trace trace = load(path);
    const Sink discard = [](std::string_view) {};
    for (const auto write : {write_perfetto, write_kernel_details, write_kernel_statistics, write_report_data}) {
      write(trace, discard);
    }
    write_difference(trace, trace, discard);
  } catch (const TraceError& error) {
    if (!mentions(error.what(), path) || mentions(error.what(), "\n")) std::abort();
  }
  return 0;
}
