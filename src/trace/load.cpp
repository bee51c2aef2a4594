#include "trace/load.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "trace/error.h"
#include "trace/formats/ascend.h"
#include "trace/formats/formats.h"

namespace axfuse::trace {
namespace {

namespace fs = std::filesystem;

/// Where a folder has one run in several formats, the first of these is read.
constexpr std::array formats = {&nvprof_database,        &nsight_database, &ascend_pytorch_database, &chrome_json,
                                &ascend_msprof_database, &axfuse_json,     &kernel_details_csv,      &op_summary_csv};

Source open_source(const std::string& path, const ReadProgress& progress) {
  InputFile file(path, {});
  std::string start(size_t{1} << 16, '\0');
  std::string_view head(start.data(), file.read(start.data(), start.size()));
  if (head.starts_with(byte_order_mark)) head.remove_prefix(byte_order_mark.size());
  Source source{.path = path, .head = std::string(trimmed(head)), .progress = progress};
  if (source.head.starts_with(sqlite_signature)) {
    if (file.is_packed()) refuse("a gzipped database cannot be read in place; unpack it first");
    source.database.emplace(path, progress);
  }
  return source;
}

const char* why_foreign(const Source& source) {
  const std::string_view head = source.head;
  if (head.empty()) return "the file is empty";
  if (source.database) return "not a trace: an SQLite database without the tables of nvprof, Nsight Systems or Ascend";
  if (head.starts_with("<?xml"))
    return "not a trace: XML, such as a Visual Profiler session; open the file that it names";
  if (head.starts_with("NVIDIA Tegra Profiler"))
    return "an Nsight Systems report; run `nsys export --type sqlite` on it";
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) return "the text is UTF-16; save it as UTF-8";
  if (head.starts_with("PK\3\4")) return "not a trace: a ZIP archive or a workbook; unpack it, or save it as CSV";
  return "not a trace: neither SQLite, nor JSON events, nor CSV with the columns 'Name' and 'Duration(us)'";
}

const Format* format_of(const Source& source) {
  for (const Format* format : formats) {
    if (format->recognises(source)) return format;
  }
  throw ForeignFile(why_foreign(source));
}

Trace read_file(const std::string& path, const ReadProgress& progress) {
  const Source source = open_source(path, progress);
  const Format& format = *format_of(source);
  Builder builder;
  builder.trace.format = format.name;
  builder.trace.files = {path};
  format.read(source, builder);
  return std::move(builder).finish();
}

/// Runs `action`, and puts the path in front of any error.
template <typename Action>
auto naming(const std::string& path, Action action) {
  try {
    return action();
  } catch (const ForeignFile& error) {
    throw ForeignFile(path + ": " + error.what());
  } catch (const TraceError& error) {
    refuse("{}: {}", path, error.what());
  } catch (const fs::filesystem_error& error) {
    refuse("{}: {}", path, error.code().message());
  }
}

/// Reads files that count as one for the progress.
class RunReader {
 public:
  RunReader(const std::vector<std::string>& paths, const Progress& progress) : progress_(progress) {
    for (const std::string& path : paths) total_ += size_of(path);
  }

  Trace read(const std::string& path) {
    const int64_t before = std::exchange(done_, done_ + size_of(path));
    const auto report = [&](int64_t bytes) {
      if (progress_) progress_(std::min(before + bytes, done_), total_);
    };
    return naming(path, [&] { return read_file(path, report); });
  }

 private:
  static int64_t size_of(const std::string& path) {
    return naming(path, [&] {
      if (fs::exists(path) && !fs::is_regular_file(path)) refuse("not a regular file; save the trace to one");
      return static_cast<int64_t>(fs::file_size(path));
    });
  }

  const Progress& progress_;
  int64_t total_ = 0;
  int64_t done_ = 0;
};

/// A folder's files by their depth. Each level is in natural order, which puts `rank2` before `rank10`.
std::map<int, std::vector<std::string>> files_by_depth(const std::string& folder) {
  std::map<int, std::vector<std::string>> levels;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end; entry != end;
       ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      levels[entry.depth()].push_back(entry->path().string());
    }
  }
  for (auto& [depth, paths] : levels) {
    std::ranges::sort(paths,
                      [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  }
  return levels;
}

std::map<const Format*, std::vector<std::string>> files_by_format(const std::vector<std::string>& paths) {
  std::map<const Format*, std::vector<std::string>> groups;
  for (const std::string& path : paths) {
    const bool has_unpacked_twin = path.ends_with(".gz") && fs::exists(path.substr(0, path.size() - 3));
    try {
      if (!has_unpacked_twin) groups[naming(path, [&] { return format_of(open_source(path, {})); })].push_back(path);
    } catch (const ForeignFile&) {
      continue;
    }
  }
  // `axfuse trace convert` names its copies so.
  const auto is_converted = [](const std::string& path) { return path.ends_with(".perfetto.json"); };
  if (auto& own = groups[&axfuse_json]; !std::ranges::all_of(own, is_converted)) std::erase_if(own, is_converted);
  return groups;
}

/// `tables` are the folder's files in the format of `kernel_details.csv`.
Trace read_ranks(const std::vector<std::string>& paths, const std::vector<std::string>& tables,
                 const Progress& progress) {
  RunReader reader(paths, progress);
  Trace run;
  int rank = 0;
  for (const std::string& path : paths) {
    try {
      Trace part = reader.read(path);
      const std::string table = fs::path(path).replace_filename("kernel_details.csv");
      if (part.format == ascend_timeline_format && std::ranges::count(tables, table) > 0) {
        adopt_kernel_details(part, load(table));
        part.files.push_back(table);
      }
      naming(path, [&] { append(run, std::move(part), rank++); });
    } catch (const ForeignFile&) {
      continue;
    }
  }
  return run;
}

void note_unread(Trace& run, const std::string& folder, const std::map<int, std::vector<std::string>>& levels) {
  constexpr int most_named = 5;
  const std::set<std::string> read(run.files.begin(), run.files.end());
  std::string names;
  int count = 0;
  for (const auto& [depth, paths] : levels) {
    for (const std::string& path : paths) {
      if (read.contains(path) || ++count > most_named) continue;
      names += (count > 1 ? ", " : "") + fs::path(path).lexically_relative(folder).string();
    }
  }
  if (count > most_named) names += fmt::format(" and {} more", count - most_named);
  if (count > 0)
    run.notes.push_back("Not read, being no traces, or in another format or a deeper folder: " + as_utf8(names));
}

/// Profilers write one run in several formats and keep raw copies in subfolders. So that no kernel counts twice, only
/// one format is read, at the least depth that has a trace.
Trace read_folder(const std::string& folder, const Progress& progress) {
  const auto levels = naming(folder, [&] { return files_by_depth(folder); });
  for (const auto& [depth, level] : levels) {
    auto groups = files_by_format(level);
    for (const Format* format : formats) {
      Trace run = read_ranks(groups[format], groups[&kernel_details_csv], progress);
      if (run.files.empty()) continue;
      naming(folder, [&] { check_total_time(run); });
      note_unread(run, folder, levels);
      return run;
    }
  }
  refuse("{}: the folder holds no trace", folder);
}

}  // namespace

Trace load(const std::string& path, const Progress& progress) {
  if (naming(path, [&] { return fs::is_directory(path); })) return read_folder(path, progress);
  return RunReader({path}, progress).read(path);
}

}  // namespace axfuse::trace
