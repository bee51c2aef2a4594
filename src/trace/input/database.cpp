#include "trace/input/database.h"

#include <sqlite3.h>

#include <filesystem>

#include "trace/error.h"
#include "trace/input/decimal.h"
#include "trace/limits.h"

namespace axfuse::trace {
namespace {

std::string read_only_uri(const std::string& path) {
  const std::filesystem::path file = std::filesystem::canonical(path);
  std::string uri = "file:";
  for (const char letter : file.string()) uri += fmt::format("%{:02x}", static_cast<unsigned char>(letter));
  // Only an immutable database is opened without locks and side files. That would miss rows in a write-ahead log.
  return uri + (std::filesystem::exists(file.string() + "-wal") ? "?mode=ro" : "?immutable=1");
}

}  // namespace

bool Row::is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }

int64_t Row::integer(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_INTEGER) return sqlite3_column_int64(statement_, column);
  if (const auto number = parse_scaled(trimmed(bytes(column)))) return *number;
  refuse("{}.{} holds {}, which is not a number", table_, sqlite3_column_name(statement_, column),
         is_null(column) ? "NULL" : excerpt(bytes(column)));
}

int64_t Row::integer_or(int column, int64_t absent) const { return is_null(column) ? absent : integer(column); }

std::string_view Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(const std::string& path, ReadProgress progress)
    : connection_(nullptr, sqlite3_close), progress_(std::move(progress)) {
  sqlite3* connection = nullptr;
  const int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  const int status = sqlite3_open_v2(read_only_uri(path).c_str(), &connection, flags, nullptr);
  connection_.reset(connection);
  check(status);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, limits::record_bytes);

  // Virtual tables have no pages of their own.
  query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0", "sqlite_master",
        [&](const Row& row) { tables_.insert(lower_case(row.bytes(0))); });
  query("PRAGMA page_size", "page_size", [&](const Row& row) { page_bytes_ = row.integer(0); });
  // SQLite notices missing pages, but fills up a partial one with zeros.
  if (std::filesystem::file_size(path) % page_bytes_ != 0) refuse("the database is truncated within a page");
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) refuse("the database is truncated or damaged");
  refuse("SQLite cannot read it: {}", sqlite3_errstr(status));
}

bool Database::has(std::string_view table) const { return tables_.contains(lower_case(table)); }

void Database::query(const std::string& sql, std::string_view table,
                     const std::function<void(const Row&)>& visit) const {
  constexpr int64_t rows_between_reports = 1 << 15;
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int status = SQLITE_OK;
  for (int64_t rows = 1; (status = sqlite3_step(statement)) == SQLITE_ROW; ++rows) {
    visit(Row(statement, table));
    if (rows % rows_between_reports != 0 || !progress_) continue;
    int pages = 0;
    int most = 0;
    sqlite3_db_status(connection_.get(), SQLITE_DBSTATUS_CACHE_MISS, &pages, &most, 0);
    progress_(pages * page_bytes_);
  }
  check(status);
}

void Database::scan(std::string_view table, std::initializer_list<std::string_view> columns,
                    const std::function<void(const Row&)>& visit) const {
  if (!has(table)) return;
  std::set<std::string> present;
  query(fmt::format("PRAGMA table_info({})", table), table,
        [&](const Row& row) { present.insert(lower_case(row.bytes(1))); });
  std::string selection;
  for (std::string_view column : columns) {
    const bool optional = column.ends_with('?');
    if (optional) column.remove_suffix(1);
    const bool found = present.contains(lower_case(column));
    if (!found && !optional) refuse("the table {} has no column '{}'", table, column);
    selection += (selection.empty() ? "" : ", ") + (found ? fmt::format("[{}]", column) : "NULL");
  }
  query(fmt::format("SELECT {} FROM {} NOT INDEXED", selection, table), table, visit);
}

StringTable::StringTable(const Database& database, std::string_view table, std::string_view id_column, Texts& texts)
    : texts_(texts) {
  database.scan(table, {id_column, "value"},
                [&](const Row& row) { strings_[row.integer(0)] = texts.add(row.bytes(1)); });
}

Text StringTable::operator()(const Row& row, int column) const {
  if (row.is_null(column)) return Text::empty;
  const int64_t id = row.integer(column);
  const auto found = strings_.find(id);
  return found != strings_.end() ? found->second : texts_.add(fmt::format("(missing string {})", id));
}

}  // namespace axfuse::trace
