// PTO-ISA's instructions on tiles that are given by their addresses.

#ifdef ON_VECTOR_CORE
TRANSFER(tload, TLOAD(tile, global))
TRANSFER(tstore, TSTORE(global, tile))

#define UNARY(name, instruction)           \
  template <typename T, int count>         \
  AICORE void name(int to, int from) {     \
    auto result = whole<T, 1, count>(to);  \
    auto value = whole<T, 1, count>(from); \
    instruction(result, value);            \
  }
UNARY(tabs, TABS)
UNARY(tsqrt, TSQRT)
UNARY(texp, TEXP)
UNARY(tlog, TLOG)

#define BINARY(name, instruction)                   \
  template <typename T, int count>                  \
  AICORE void name(int to, int first, int second) { \
    auto result = whole<T, 1, count>(to);           \
    auto a = whole<T, 1, count>(first);             \
    auto b = whole<T, 1, count>(second);            \
    instruction(result, a, b);                      \
  }
BINARY(tadd, TADD)
BINARY(tsub, TSUB)
BINARY(tmul, TMUL)
BINARY(tdiv, TDIV)
BINARY(tmin, TMIN)
BINARY(tmax, TMAX)
BINARY(tand, TAND)
BINARY(tor, TOR)

#define WITH_NUMBER(name, instruction)           \
  template <typename T, int count>               \
  AICORE void name(int to, int from, T number) { \
    auto result = whole<T, 1, count>(to);        \
    auto value = whole<T, 1, count>(from);       \
    instruction(result, value, number);          \
  }
WITH_NUMBER(tadds, TADDS)
WITH_NUMBER(tmuls, TMULS)
WITH_NUMBER(tshls, TSHLS)
WITH_NUMBER(tshrs, TSHRS)

template <typename T, int count>
AICORE void texpands(int to, T number) {
  auto result = whole<T, 1, count>(to);
  TEXPANDS(result, number);
}

template <typename T, int count>
AICORE void tsel(int to, int bits, int first, int second, int work) {
  auto result = whole<T, 1, count>(to);
  auto mask = whole<uint8_t, 1, mask_bytes(count)>(bits);
  auto a = whole<T, 1, count>(first);
  auto b = whole<T, 1, count>(second);
  auto scratch = whole<uint8_t, 1, 32>(work);
  TSEL(result, mask, a, b, scratch);
}

template <typename T, int rows, int columns>
AICORE void ttrans(int to, int from, int work) {
  auto result = whole<T, columns, rows>(to);
  auto value = whole<T, rows, columns>(from);
  auto scratch = whole<T, columns, rows>(work);
  TTRANS(result, value, scratch);
}

template <typename T, int rows, int columns>
AICORE void trowexpand(int to, int from, int valid_rows, int valid_columns) {
  auto result = partial<T, rows, columns>(to, valid_rows, valid_columns);
  auto column = partial<T, padded_rows(rows), 1, BLayout::ColMajor>(from, valid_rows, 1);
  TROWEXPAND(result, column);
}

template <typename T, int rows, int columns>
AICORE void tcolexpand(int to, int from, int valid_rows, int valid_columns) {
  auto result = partial<T, rows, columns>(to, valid_rows, valid_columns);
  auto row = partial<T, 1, columns>(from, 1, valid_columns);
  TCOLEXPAND(result, row);
}

#define ROW_REDUCTION(name, instruction)                                                  \
  template <typename T, int rows, int columns>                                            \
  AICORE void name(int to, int from, int work, int valid_rows, int valid_columns) {       \
    auto result = partial<T, padded_rows(rows), 1, BLayout::ColMajor>(to, valid_rows, 1); \
    auto value = partial<T, padded_rows(rows), columns>(from, valid_rows, valid_columns); \
    auto scratch = partial<T, rows, columns>(work, valid_rows, valid_columns);            \
    instruction(result, value, scratch);                                                  \
  }
ROW_REDUCTION(trowsum, TROWSUM)
ROW_REDUCTION(trowmax, TROWMAX)
ROW_REDUCTION(trowmin, TROWMIN)

#define COLUMN_REDUCTION(name, instruction)                                  \
  template <typename T, int rows, int columns>                               \
  AICORE void name(int to, int from, int valid_rows, int valid_columns) {    \
    auto result = partial<T, 1, columns>(to, 1, valid_columns);              \
    auto value = partial<T, rows, columns>(from, valid_rows, valid_columns); \
    instruction(result, value);                                              \
  }
COLUMN_REDUCTION(tcolsum, TCOLSUM)
COLUMN_REDUCTION(tcolmax, TCOLMAX)
COLUMN_REDUCTION(tcolmin, TCOLMIN)
#endif
