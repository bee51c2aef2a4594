#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

struct gzFile_s;

namespace axfuse::trace {

/// Is told how many bytes on disk have been read. It may throw to stop the read.
using ReadProgress = std::function<void(int64_t)>;

/// A file that is read from start to end, and unpacked on the way if it is gzipped.
class InputFile {
 public:
  InputFile(const std::string& path, ReadProgress progress);

  /// Fills `target` unless the file ends, and returns the count.
  size_t read(char* target, size_t size);

  [[nodiscard]] bool is_packed() const;

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  ReadProgress progress_;
  int64_t unpacked_ = 0;
};

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

}  // namespace axfuse::trace
