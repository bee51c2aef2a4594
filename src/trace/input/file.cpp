#include "trace/input/file.h"

#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "trace/error.h"
#include "trace/limits.h"

namespace axfuse::trace {

InputFile::InputFile(const std::string& path, ReadProgress progress)
    : file_(gzopen(path.c_str(), "rbe"), gzclose_r), progress_(std::move(progress)) {
  if (!file_) refuse("{}", std::strerror(errno));
}

bool InputFile::is_packed() const { return gzdirect(file_.get()) == 0; }

size_t InputFile::read(char* target, size_t size) {
  const size_t count = gzfread(target, 1, size, file_.get());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) refuse("{}", std::strerror(errno));
  if (status == Z_BUF_ERROR) refuse("the file is truncated: its gzip stream has no end");
  if (status != Z_OK) refuse("the gzip stream is damaged");

  const int64_t on_disk = gzoffset(file_.get());
  unpacked_ += static_cast<int64_t>(count);
  if (unpacked_ > limits::unpacked_bytes && unpacked_ > limits::packing_ratio * on_disk) {
    refuse("it unpacks to more than {} MiB and more than {} times its size, which is the limit; unpack it first",
           limits::unpacked_bytes / limits::mebibyte, limits::packing_ratio);
  }
  if (progress_) progress_(on_disk);
  return count;
}

}  // namespace axfuse::trace
