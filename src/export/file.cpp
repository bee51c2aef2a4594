#include "export/file.h"

#include <unistd.h>
#include <zlib.h>

#include <bit>
#include <cstdio>
#include <random>

#include "export/audit.h"
#include "export/graph_json.h"

namespace axfuse {
namespace {

static_assert(std::endian::native == std::endian::little, "the file's numbers are little-endian");

constexpr uint32_t format_version = 1;
/// As in PNG, the last four bytes show whether line endings were converted on the way.
constexpr std::array<char, 8> magic = {'\x89', 'A', 'X', 'F', '\r', '\n', '\x1a', '\n'};
constexpr uint64_t longest_graph = uint64_t{256} << 20;
constexpr const char* too_long = "its graph is longer than the limit of 256 MiB";

struct Header {
  std::array<char, 8> start = magic;
  uint32_t version = format_version;
  uint32_t checksum = 0;
  uint64_t graph_bytes = 0;
  uint64_t weight_bytes = 0;
};

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

void expect_success(bool succeeded, const std::filesystem::path& path) {
  if (!succeeded) throw std::filesystem::filesystem_error("axfuse", path, {errno, std::generic_category()});
}

uint32_t checksum_of(const std::string& graph, const FrozenGraph& frozen) {
  const uLong of_graph = crc32_z(0, reinterpret_cast<const Bytef*>(graph.data()), graph.size());
  return crc32_z(of_graph, reinterpret_cast<const Bytef*>(frozen.data_at(0)), frozen.weight_bytes);
}

}  // namespace

void save(const FrozenGraph& frozen, const std::filesystem::path& path) {
  const std::string graph = to_json_text(frozen);
  if (graph.size() > longest_graph) throw UnsavableError(too_long);
  const Header header{magic, format_version, checksum_of(graph, frozen), graph.size(),
                      static_cast<uint64_t>(frozen.weight_bytes)};
  // Through a link, the file that it points to is replaced.
  const std::filesystem::path target = std::filesystem::weakly_canonical(path);
  const std::filesystem::path draft = target.parent_path() / fmt::format(".axf-{:08x}", std::random_device()());
  const File file(std::fopen(draft.c_str(), "wbxe"), std::fclose);
  expect_success(file != nullptr, path);
  const auto write = [&](const void* data, size_t bytes) { return std::fwrite(data, 1, bytes, file.get()) == bytes; };
  try {
    expect_success(write(&header, sizeof header) && write(graph.data(), graph.size()) &&
                       write(frozen.data_at(0), header.weight_bytes) && std::fflush(file.get()) == 0 &&
                       fsync(fileno(file.get())) == 0,
                   path);
    if (std::filesystem::is_regular_file(target))
      std::filesystem::permissions(draft, std::filesystem::status(target).permissions());
    expect_success(std::rename(draft.c_str(), target.c_str()) == 0, path);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

FrozenGraph load(const std::filesystem::path& path) {
  const uint64_t size = std::filesystem::file_size(path);
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  expect_success(file != nullptr, path);
  const auto read = [&](void* data, size_t bytes) { return std::fread(data, 1, bytes, file.get()) == bytes; };
  const auto expect = [&](bool holds, const std::string& complaint) {
    if (!holds) throw FormatError(fmt::format("{}: {}", path.string(), complaint));
  };

  Header header{{}};
  const bool has_header = read(&header, sizeof header);
  expect(std::equal(magic.begin(), magic.begin() + 4, header.start.begin()), "it is not a saved axfuse program");
  expect(has_header, "it is cut short");
  expect(header.start == magic, "it is damaged: it seems to have been copied as text");
  expect(header.version <= format_version,
         fmt::format("it has format version {} and needs a newer axfuse; this one reads up to {}", header.version,
                     format_version));
  const uint64_t body = size - sizeof header;
  expect(header.graph_bytes <= body && header.weight_bytes <= body - header.graph_bytes, "it is cut short");
  expect(header.version > 0 && header.graph_bytes + header.weight_bytes == body,
         "it is damaged: its header does not fit its length");
  expect(header.graph_bytes <= longest_graph, too_long);

  std::string graph(header.graph_bytes, '\0');
  FrozenGraph stored;
  stored.weight_bytes = static_cast<int64_t>(header.weight_bytes);
  expect(read(graph.data(), graph.size()) && read(stored.weights->reserve(header.weight_bytes), header.weight_bytes),
         "it is cut short");
  expect(checksum_of(graph, stored) == header.checksum, "it is damaged: its checksum does not match");
  try {
    FrozenGraph frozen = from_json_text(graph);
    frozen.weights = stored.weights;
    frozen.weight_bytes = stored.weight_bytes;
    audit(frozen);
    return frozen;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw FormatError(fmt::format("{}: its graph is not valid: {}", path.string(), error.what()));
  }
}

}  // namespace axfuse
