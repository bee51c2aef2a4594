#pragma once

#include <set>

#include "target/cuda/points.h"

namespace axfuse::cuda {

/// For each nest of a part, the buffers that it has to load from memory.
using Fetches = std::vector<std::set<BufferId>>;

/// Where a part's values are. One that a thread stored or loaded stays in its register for as long as the buffer is
/// unchanged. Scratch that is always found there is never written; other scratch is in shared memory if it fits.
class Memory {
 public:
  /// An access at one point. `term` gives the value of a term of its offset, at that point or another lane of it.
  struct Place {
    const Instr& access;
    const std::vector<AxisSet>& varies;
    std::function<std::string(const Point&, Ref)> term;
  };

  /// `fetches` is what an earlier pass over the same part found, or all empty.
  Memory(Code& code, const Part& part, const Mapping& mapping, Features features, const Fetches& fetches,
         int shared_bytes);

  /// Waits for the team if the nest touches what other threads have.
  void begin_nest(int nest);
  void end_nest();
  void wait_for_team();

  std::string load(const Place& place, const Point& point);
  /// Writes or combines `values[k]` at `points[k]`, for points that hold all their lanes.
  void store(const Place& place, const Points& points, const std::vector<std::string>& values);
  /// The element's offset, without its constant part.
  std::string offset(const Place& place, const Point& point);

  [[nodiscard]] const Fetches& fetches() const { return found_; }
  [[nodiscard]] int shared_bytes() const { return shared_bytes_; }

 private:
  /// The lanes along `axis` that move together.
  struct Packing {
    int axis = -1;
    int width = 1;
  };

  [[nodiscard]] const Index& index_of(const Instr& access) const {
    return access.indices[shared_.contains(access.buffer) ? 1 : 0];
  }
  [[nodiscard]] bool stays_in_registers(BufferId buffer) const;
  [[nodiscard]] Packing packing(const Place& place, const Point& point) const;
  [[nodiscard]] static std::string key_of(const Place& place, const Point& point, int version);
  /// Loads all of a short last dimension at once, where the nest reads each of its elements.
  std::optional<std::string> load_with_neighbours(const Place& place, const Point& point);
  std::string element_of_pack(const std::string& address, int width, int64_t element, BufferId buffer);
  std::string address(const Place& place, Point point, Packing packing);
  [[nodiscard]] std::string write_text(const Instr& store, const std::string& address,
                                       const std::vector<std::string>& values) const;

  Code& code_;
  const Part& part_;
  const Mapping& mapping_;
  Features features_;
  const Fetches& expected_;
  Fetches found_;
  int nest_ = 0;
  std::map<BufferId, int> versions_;
  std::set<BufferId> stored_;          ///< by the running nest
  std::set<BufferId> written_, read_;  ///< since the last barrier
  /// The first byte of each scratch buffer in shared memory, and the bytes for each team.
  std::map<BufferId, std::pair<int, int>> shared_;
  int shared_bytes_;
};

}  // namespace axfuse::cuda
