#include "runtime/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "ir/launch.h"

namespace axfuse {
namespace {

constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t kept_bytes = size_t{256} << 20;

std::vector<std::unique_ptr<Workspace>>& idle_workspaces() {
  thread_local std::vector<std::unique_ptr<Workspace>> workspaces;
  return workspaces;
}

}  // namespace

void advise_huge_pages(void* data, size_t bytes) {
  // Only advice: where it is refused, the memory works all the same.
  if (std::align(huge_page, huge_page, data, bytes) != nullptr) {
    madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

void Block::Free::operator()(void* data) const { std::free(data); }

void* Block::grow(size_t bytes) {
  *this = {};
  const size_t unit = bytes >= huge_page / 2 ? huge_page : cache_line;
  const size_t rounded = (bytes / unit + 1) * unit;
  data_.reset(std::aligned_alloc(unit, rounded));
  if (!data_) throw std::bad_alloc();
  capacity_ = rounded;
  advise_huge_pages(data_.get(), rounded);
  return data_.get();
}

void Workspace::trim() {
  size_t total = 0;
  const auto keep_if_room = [&](Block& block) {
    if (total + block.capacity() > kept_bytes) block = {};
    total += block.capacity();
  };
  keep_if_room(scratch);
  std::ranges::for_each(blocks, keep_if_room);
}

WorkspaceLoan::WorkspaceLoan() {
  auto& idle = idle_workspaces();
  if (idle.empty()) idle.push_back(std::make_unique<Workspace>());
  workspace_ = std::move(idle.back());
  idle.pop_back();
}

WorkspaceLoan::~WorkspaceLoan() { idle_workspaces().push_back(std::move(workspace_)); }

}  // namespace axfuse
