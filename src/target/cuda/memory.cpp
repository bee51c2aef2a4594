#include "target/cuda/memory.h"

#include <fmt/ranges.h>

#include "ir/support.h"
#include "target/cuda/expressions.h"

namespace axfuse::cuda {
namespace {

/// More would leave too few blocks on a multiprocessor.
constexpr int64_t shared_limit = 40 * 1024;

}  // namespace

Memory::Memory(Code& code, const Part& part, const Mapping& mapping, Features features, const Fetches& fetches,
               int shared_bytes)
    : code_(code),
      part_(part),
      mapping_(mapping),
      features_(features),
      expected_(fetches),
      found_(fetches.size()),
      shared_bytes_(shared_bytes) {
  // Threads that work on neighbouring rows use global memory well as it is.
  if (mapping.columns || mapping.rows.lanes() * mapping.rows.steps > 1) return;
  for (const Nest& nest : part.nests) {
    for (const Instr& store : nest.code) {
      if (!store.is_store() || !part.scratch.contains(store.buffer) || stays_in_registers(store.buffer)) continue;
      const Size bytes = ceil_div(part.scratch.at(store.buffer) * byte_size(store.dtype), pack_bytes) * pack_bytes;
      if (!bytes.is_static() || shared_bytes_ + bytes.constant() * mapping.teams() > shared_limit) continue;
      if (shared_.try_emplace(store.buffer, shared_bytes_, bytes.constant()).second)
        shared_bytes_ += static_cast<int>(bytes.constant()) * mapping.teams();
    }
  }
}

bool Memory::stays_in_registers(BufferId buffer) const {
  return part_.scratch.contains(buffer) &&
         std::ranges::none_of(expected_, [&](const auto& fetched) { return fetched.contains(buffer); });
}

void Memory::wait_for_team() {
  if (mapping_.team > 1)
    code_.line("{}();", mapping_.team <= warp && !mapping_.columns ? "__syncwarp" : "__syncthreads");
  written_.clear();
  read_.clear();
}

void Memory::begin_nest(int nest) {
  nest_ = nest;
  const auto races = [&](const Instr& instr) {
    if (instr.is_store()) return written_.contains(instr.buffer) || read_.contains(instr.buffer);
    return written_.contains(instr.buffer) && expected_[nest].contains(instr.buffer);
  };
  if (std::ranges::any_of(part_.nests[nest].code, races)) wait_for_team();
}

void Memory::end_nest() {
  for (const BufferId buffer : std::exchange(stored_, {})) ++versions_[buffer];
}

Memory::Packing Memory::packing(const Place& place, const Point& point) const {
  Features features = features_;
  features.adds_packs &= !shared_.contains(place.access.buffer) && part_.lead != Part::Lead::owners;
  for (const auto& [axis, coordinate] : point.at) {
    const int width =
        pack_width(place.varies, place.access, index_of(place.access), {axis, 0, coordinate.lanes}, features);
    if (width > 1) return {axis, width};
  }
  return {};
}

std::string Memory::key_of(const Place& place, const Point& point, int version) {
  const Index& index = place.access.indices[0];
  std::string key = fmt::format("b{} {} {}", place.access.buffer, version, index.offset.text());
  for (const auto& [ref, coefficient] : index.terms)
    key += fmt::format(" {}*{}", place.term(point, ref), coefficient.text());
  return key;
}

std::string Memory::offset(const Place& place, const Point& point) {
  const auto terms = transformed(index_of(place.access).terms, [&](const Index::Term& term) {
    const std::string value = place.term(point, term.ref);
    return term.coefficient == 1 ? value : fmt::format("{} * {}", value, code_.index(term.coefficient));
  });
  return terms.empty() ? "0" : code_.value("{}", fmt::join(terms, " + "));
}

std::string Memory::address(const Place& place, Point point, Packing packing) {
  const Instr& access = place.access;
  const Index& index = index_of(access);
  const std::string_view type = memory_type_name(access.dtype);
  if (packing.axis >= 0) point.at[packing.axis].lane &= -packing.width;
  for (const auto& [ref, coefficient] : index.terms) {
    if (ref != packing.axis) code_.require_multiple({-1, coefficient}, packing.width);
  }
  std::string base;
  if (const auto slot = shared_.find(access.buffer); slot != shared_.end()) {
    code_.require_multiple({-1, index.offset}, packing.width);
    base = code_.value("reinterpret_cast<{}*>(shared + {} + team * {}) + {}", type, slot->second.first,
                       slot->second.second, code_.index(index.offset));
  } else {
    // Pieces that differ only in where they start are then the same code.
    const LaunchArgument start{access.buffer, index.offset * byte_size(access.dtype)};
    if (packing.width > 1) code_.require_multiple(start, packing.width * byte_size(access.dtype));
    base = code_.value("global<{}>({})", type, code_.number(start));
  }
  return fmt::format("{} + {}", base, offset(place, point));
}

std::optional<std::string> Memory::load_with_neighbours(const Place& place, const Point& point) {
  const Instr& access = place.access;
  const Index& index = access.indices[0];
  if (!features_.aligned || shared_.contains(access.buffer) || !index.offset.is_static()) return std::nullopt;
  for (int width = std::min(pack_bytes / byte_size(access.dtype), 4); width > 1; width /= 2) {
    Instr first = access;
    first.indices[0].offset = index.offset.constant() & -width;
    const auto is_loaded = [&](int k) {
      const Index neighbour = first.indices[0] + Index{k};
      return std::ranges::any_of(part_.nests[nest_].code, [&](const Instr& other) {
        return other.kind == Instr::Kind::load && other.buffer == access.buffer && other.indices[0] == neighbour;
      });
    };
    const auto is_aligned = [&](const Index::Term& term) { return term.coefficient.hint() % width == 0; };
    if (!std::ranges::all_of(index.terms, is_aligned) || !std::ranges::all_of(count_to(width), is_loaded)) continue;
    return element_of_pack(address({first, place.varies, place.term}, point, {-1, width}), width,
                           index.offset.constant() & (width - 1), access.buffer);
  }
  return std::nullopt;
}

std::string Memory::element_of_pack(const std::string& address, int width, int64_t element, BufferId buffer) {
  if (width == 1) return code_.named(fmt::format("*({})", address), versions_[buffer]);
  return fmt::format("{}.at[{}]", code_.named(fmt::format("pack<{}>({})", width, address), versions_[buffer]), element);
}

std::string Memory::load(const Place& place, const Point& point) {
  const Instr& access = place.access;
  const std::string key = key_of(place, point, versions_[access.buffer]);
  if (std::optional<std::string> known = code_.recall(key)) return *known;
  found_[nest_].insert(access.buffer);
  read_.insert(access.buffer);
  const Packing packed = packing(place, point);
  const int lane = packed.width == 1 ? 0 : point.at.at(packed.axis).lane % packed.width;
  const std::optional<std::string> beside = packed.width == 1 ? load_with_neighbours(place, point) : std::nullopt;
  std::string value =
      beside ? *beside : element_of_pack(address(place, point, packed), packed.width, lane, access.buffer);
  if (access.dtype == DType::boolean) value = code_.value("{} != 0", value);
  code_.remember(key, value);
  return value;
}

std::string Memory::write_text(const Instr& store, const std::string& address,
                               const std::vector<std::string>& values) const {
  const std::string all = fmt::to_string(fmt::join(values, ", "));
  if (store.write != Write::combine) {
    return values.size() == 1 ? fmt::format("*({}) = {}", address, all)
                              : fmt::format("pack<{}>({}) = {{{{{}}}}}", values.size(), address, all);
  }
  if (values.size() > 1) return fmt::format("atomic_add({}, {})", address, all);
  const std::string at = store.dtype == DType::boolean ? fmt::format("reinterpret_cast<bool*>({})", address) : address;
  if (part_.lead != Part::Lead::owners) return fmt::format("atomic({}, {}, {})", combiner_text(store.op), at, all);
  return fmt::format("*({0}) = {1}(*({0}), {2})", at, combiner_text(store.op), all);
}

void Memory::store(const Place& place, const Points& points, const std::vector<std::string>& values) {
  const Instr& store = place.access;
  stored_.insert(store.buffer);
  // In a scatter, another thread may write the same element.
  const auto is_axis = [&](const Index::Term& term) { return term.ref < length(part_.nests[nest_].axes); };
  if (store.write != Write::combine && std::ranges::all_of(store.indices[0].terms, is_axis)) {
    for (int k = 0; k < length(points); ++k)
      code_.remember(key_of(place, points[k], versions_[store.buffer] + 1), values[k]);
  }
  if (stays_in_registers(store.buffer)) return;
  written_.insert(store.buffer);

  struct Write {
    std::string active, address;
    std::vector<std::string> values;
  };
  std::vector<Write> writes;
  const Packing packed = packing(place, points.front());
  std::map<std::string, size_t> by_first_lane;
  for (int k = 0; k < length(points); ++k) {
    // Equal addresses do not make equal writes: each of a scatter's sources counts.
    std::string first_lane = points[k].active;
    for (const auto& [axis, at] : points[k].at)
      first_lane += fmt::format(" {}+{}", at.first, axis == packed.axis ? at.lane & -packed.width : at.lane);
    const auto [entry, is_new] = by_first_lane.try_emplace(first_lane, writes.size());
    if (is_new) writes.push_back({points[k].active, address(place, points[k], packed)});
    writes[entry->second].values.push_back(values[k]);
  }
  for (const Write& write : writes) code_.guarded(write.active, write_text(store, write.address, write.values));
}

}  // namespace axfuse::cuda
