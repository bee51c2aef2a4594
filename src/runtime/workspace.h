#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace axfuse {

/// Asks the system to back a large fresh allocation with huge pages, which makes first touching it several times
/// cheaper.
void advise_huge_pages(void* data, size_t bytes);

/// Uninitialised memory that is kept and grows on demand.
class Block {
 public:
  /// Earlier contents are lost. Throws `std::bad_alloc`.
  void* reserve(size_t bytes) { return bytes <= capacity_ && data_ ? data_.get() : grow(bytes); }
  [[nodiscard]] void* data() const { return data_.get(); }
  [[nodiscard]] size_t capacity() const { return capacity_; }

 private:
  struct Free {
    void operator()(void* data) const;
  };

  void* grow(size_t bytes);

  std::unique_ptr<void, Free> data_;
  size_t capacity_ = 0;
};

/// The memory that a running program needs for itself. Reusing one from call to call avoids allocations and page
/// faults; it serves one call at a time, of any program.
struct Workspace {
  std::vector<Block> blocks;  ///< values that pass between kernels
  Block scratch;              ///< values that stay within a kernel, for all threads
  std::vector<int64_t> symbols;
  std::vector<void*> addresses;  ///< by buffer
  std::vector<std::pair<int64_t, int64_t>> ranges;
  std::vector<int64_t> numbers;  ///< the evaluated sizes of the running step

  /// Frees memory beyond what is worth keeping between calls.
  void trim();
};

/// Borrows one of the calling thread's workspaces. There are several when a program's operator calls another program.
class WorkspaceLoan {
 public:
  WorkspaceLoan();
  WorkspaceLoan(const WorkspaceLoan&) = delete;
  WorkspaceLoan& operator=(const WorkspaceLoan&) = delete;
  ~WorkspaceLoan();

  Workspace& operator*() const { return *workspace_; }

 private:
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace axfuse
