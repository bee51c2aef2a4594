#pragma once

#include <initializer_list>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "trace/input/file.h"
#include "trace/model.h"

struct sqlite3;
struct sqlite3_stmt;

namespace axfuse::trace {

class Row {
 public:
  Row(sqlite3_stmt* statement, std::string_view table) : statement_(statement), table_(table) {}

  [[nodiscard]] bool is_null(int column) const;
  /// Text that spells a number counts. Anything else is an error.
  [[nodiscard]] int64_t integer(int column) const;
  [[nodiscard]] int64_t integer_or(int column, int64_t absent) const;
  /// Text or a blob.
  [[nodiscard]] std::string_view bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
  std::string_view table_;
};

/// An SQLite file, opened read-only. Tables are only scanned, never joined: traces have few indexes, and a join in a
/// hash map takes linear time whatever the file holds.
class Database {
 public:
  Database(const std::string& path, ReadProgress progress);

  [[nodiscard]] bool has(std::string_view table) const;

  /// Visits each row, if the table exists. A column whose name ends in `?` is null where the table lacks it.
  void scan(std::string_view table, std::initializer_list<std::string_view> columns,
            const std::function<void(const Row&)>& visit) const;

 private:
  void query(const std::string& sql, std::string_view table, const std::function<void(const Row&)>& visit) const;
  void check(int status) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  ReadProgress progress_;
  std::set<std::string> tables_;
  int64_t page_bytes_ = 0;
};

/// A table from ids to strings.
class StringTable {
 public:
  StringTable(const Database& database, std::string_view table, std::string_view id_column, Texts& texts);

  /// The string whose id a cell holds. It is empty for a null, and names the id if the table lacks it.
  [[nodiscard]] Text operator()(const Row& row, int column) const;

 private:
  Texts& texts_;
  std::unordered_map<int64_t, Text> strings_;
};

inline constexpr std::string_view sqlite_signature = "SQLite format 3";

}  // namespace axfuse::trace
