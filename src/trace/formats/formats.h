#pragma once

#include <optional>
#include <string>

#include "trace/builder.h"
#include "trace/input/database.h"
#include "trace/input/file.h"

namespace axfuse::trace {

/// A file with what it takes to recognise its format.
struct Source {
  std::string path;
  /// Its first bytes, unpacked, after any byte order mark and blanks.
  std::string head;
  /// Set if it is an SQLite file.
  std::optional<Database> database;
  ReadProgress progress;

  [[nodiscard]] InputFile open() const { return {path, progress}; }
  [[nodiscard]] bool has_table(std::string_view table) const { return database && database->has(table); }
};

/// A new format is one file that defines one of these, and its entry in `load.cpp`.
struct Format {
  const char* name;
  bool (*recognises)(const Source&);
  /// It may set a more exact `format` in the trace.
  void (*read)(const Source&, Builder&);
};

extern const Format nvprof_database;
extern const Format nsight_database;
extern const Format ascend_pytorch_database;
extern const Format ascend_msprof_database;
extern const Format chrome_json;
extern const Format axfuse_json;
extern const Format kernel_details_csv;
extern const Format op_summary_csv;

}  // namespace axfuse::trace
