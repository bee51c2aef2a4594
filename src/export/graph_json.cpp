#include "export/graph_json.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "ir/print.h"

namespace axfuse {
namespace {

using Json = nlohmann::json;

constexpr int deepest_size = 64;
constexpr size_t longest_size_text = 1 << 16;
constexpr size_t most_axes = 48;

// Names, not numbers, so that a file outlives changes to the order of an enumeration. Each list is in that order.
constexpr std::array primitive_names = {"input",    "external", "constant", "iota",   "map",         "view",
                                        "reshape",  "concat",   "overlay",  "gather", "scatter",     "reduce",
                                        "contract", "segments", "scan",     "check",  "materialize", "store"};
static_assert(primitive_names.size() == std::variant_size_v<Primitive>);
constexpr std::array factor_names = {"symbol", "floor_div", "min", "max"};
auto names_of(HostValue::Kind) { return std::vector<std::string_view>{"opaque", "tensor", "integer"}; }
auto names_of(Coordinate::Kind) { return std::vector<std::string_view>{"axis", "index", "wrapped_index"}; }
auto names_of(ErrorKind) { return std::vector<std::string_view>{"runtime", "index"}; }
auto names_of(DType) { return transformed(dtype_table, std::mem_fn(&DTypeInfo::name)); }
auto names_of(Op) { return transformed(op_table, std::mem_fn(&OpInfo::name)); }

template <typename Names>
int position_of_name(const Names& names, const Json& given) {
  const int position = position_of(names, given.get<std::string>());
  if (position == length(names)) fail("the name {} is unknown", given.dump().substr(0, 40));
  return position;
}

// The fields of each record, for reading and for writing: `field(name, member)`.
// clang-format off
void fields(auto& field, Affine& p) { field("offset", p.offset); field("steps", p.steps); }
void fields(auto& field, Coordinate& p) { field("kind", p.kind); field("source", p.source); }
void fields(auto& field, HostValue& p) { field("kind", p.kind); field("strides", p.strides); field("value", p.value); field("viewed", p.viewed); }
void fields(auto& field, Origin& p) { field("op", p.op); field("location", p.location); }
void fields(auto& field, ForeignCall& p) { field("op", p.op); field("arguments", p.arguments); field("sizes", p.sizes); }
void fields(auto& field, Input& p) { field("held", p.value); field("frozen", p.frozen); }
void fields(auto& field, Constant& p) { field("value", p.value); }
void fields(auto& field, Iota& p) { field("value", p.value); }
void fields(auto& field, Map& p) { field("op", p.op); }
void fields(auto& field, View& p) { field("source", p.source); }
void fields(auto&, Reshape&) {}
void fields(auto& field, Concat& p) { field("axis", p.axis); }
void fields(auto& field, Overlay& p) { field("region", p.region); }
void fields(auto& field, Gather& p) { field("coordinates", p.coordinates); }
void fields(auto& field, Scatter& p) { field("coordinates", p.coordinates); field("combiner", p.combiner); }
void fields(auto& field, Reduce& p) { field("combiner", p.combiner); field("axes", p.axes); }
void fields(auto& field, Contract& p) { field("axes", p.axes); }
void fields(auto& field, Segments& p) { field("combiner", p.combiner); }
void fields(auto& field, Scan& p) { field("combiner", p.combiner); field("axis", p.axis); }
void fields(auto& field, Check& p) { field("error", p.failure.kind); field("message", p.failure.message); field("bound", p.failure.bound); }
void fields(auto& field, Materialize& p) { field("strides", p.strides); field("row_major", p.row_major); }
void fields(auto&, Store&) {}
// clang-format on

void fields(auto& field, External& p) {
  field("held", p.value);
  field("call", p.call);
  field("ordered", p.ordered);
  field("mutates", p.mutates);
  field("aliases", p.aliases);
}

void fields(auto& field, Assumption& p) {
  field("left", p.left);
  field("right", p.right);
  field("origin", p.origin);
  field("complaint", p.complaint);
  field("error", p.error);
}

void fields(auto& field, Node& p) {
  field("primitive", p.primitive);
  std::visit([&](auto& primitive) { fields(field, primitive); }, p.primitive);
  field("operands", p.operands);
  field("dtype", p.dtype);
  field("shape", p.shape);
  field("origin", p.origin);
}

void fields(auto& field, FrozenGraph& p) {
  field("origins", p.graph.origins);
  field("nodes", p.graph.nodes);
  field("outputs", p.graph.outputs);
  field("assumptions", p.graph.assumptions);
  field("offsets", p.offsets);
  field("calls", p.calls);
  field("signature", p.signature);
}

template <typename T>
constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

class Writer {
 public:
  Json symbols = Json::array();

  template <typename T>
  Json write(const T& value) {
    if constexpr (is_plain<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return names_of(value)[static_cast<int>(value)];
    } else {
      Json record = Json::object();
      auto field = [&](const char* name, const auto& member) { record[name] = write(member); };
      fields(field, const_cast<T&>(value));
      return record;
    }
  }
  template <typename T>
  Json write(const std::vector<T>& items) {
    return transformed(items, [&](const T& item) { return write(item); });
  }
  template <typename T>
  Json write(const std::optional<T>& item) {
    return item ? write(*item) : Json();
  }
  Json write(const Primitive& primitive) { return primitive_names[primitive.index()]; }
  /// A float is text, since JSON has no infinity.
  Json write(const Literal& literal) {
    return std::holds_alternative<double>(literal) ? Json(text(literal)) : Json(std::get<int64_t>(literal));
  }
  Json write(const Size& size) {
    if (size.is_static()) return size.constant();
    Json sum = Json::array();
    for (const auto& [coefficient, factors] : size.all_terms()) {
      sum.push_back(Json::array({coefficient}));
      for (const auto& factor : factors) {
        const char* name = factor_names[static_cast<int>(factor->kind)];
        if (factor->kind != Size::Factor::Kind::symbol) {
          sum.back().push_back(Json::array({name, write(factor->left), write(factor->right)}));
          continue;
        }
        symbols[factor->symbol] = {{"hint", factor->hint}, {"signed", factor->at_least.value_or(-1) < 0}};
        sum.back().push_back(Json::array({name, factor->symbol}));
      }
    }
    return sum;
  }
};

class Reader {
 public:
  explicit Reader(const Json& symbols) : symbols_(array(symbols)) {}

  template <typename T>
  void read(const Json& json, T& value) {
    if constexpr (is_plain<T>) {
      if constexpr (std::is_integral_v<T>)
        require(json.is_number_integer() || json.is_boolean(), "an integer is expected");
      json.get_to(value);
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(position_of_name(names_of(value), json));
    } else {
      auto field = [&](const char* name, auto& member) { read(json.at(name), member); };
      fields(field, value);
    }
  }
  template <typename T>
  void read(const Json& json, std::vector<T>& items) {
    items.clear();
    for (const Json& item : array(json)) read(item, items.emplace_back());
  }
  template <typename T>
  void read(const Json& json, std::optional<T>& item) {
    if (!json.is_null()) read(json, item.emplace());
  }
  void read(const Json& json, Primitive& primitive) {
    static const auto blanks = []<size_t... k>(std::index_sequence<k...>) {
      return std::array{Primitive(std::in_place_index<k>)...};
    }(std::make_index_sequence<primitive_names.size()>());
    primitive = blanks[position_of_name(primitive_names, json)];
  }
  void read(const Json& json, Literal& literal) {
    if (!json.is_string()) return read(json, literal.emplace<int64_t>());
    const auto& digits = json.get_ref<const std::string&>();
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), literal.emplace<double>());
    require(error == std::errc() && end == digits.data() + digits.size(), "a float is expected");
  }
  void read(const Json& json, Size& size) { size = size_of(json, 0); }

 private:
  static const Json::array_t& array(const Json& json) { return json.get_ref<const Json::array_t&>(); }

  int64_t integer_of(const Json& json) {
    int64_t value = 0;
    read(json, value);
    return value;
  }

  Size size_of(const Json& json, int depth) {
    if (!json.is_array()) return integer_of(json);
    require(depth < deepest_size, "a size is nested too deeply");
    Size sum;
    for (const Json& term : json) {
      Size product = integer_of(array(term).at(0));
      for (size_t k = 1; k < term.size(); ++k) {
        product *= factor_of(term[k], depth);
        require(product.text().size() <= longest_size_text, "a size is too long");
      }
      sum += product;
    }
    return sum;
  }

  Size factor_of(const Json& json, int depth) {
    using Kind = Size::Factor::Kind;
    const auto kind = static_cast<Kind>(position_of_name(factor_names, json.at(0)));
    if (kind == Kind::symbol) {
      const int64_t number = integer_of(json.at(1));
      const Json& symbol = symbols_.at(number);
      return Size::symbol(static_cast<int>(number), integer_of(symbol.at("hint")),
                          symbol.at("signed").get<bool>() ? std::nullopt : std::optional<int64_t>(0));
    }
    const Size left = size_of(json.at(1), depth + 1);
    const Size right = size_of(json.at(2), depth + 1);
    return kind == Kind::floor_div ? floor_div(left, right) : (kind == Kind::min ? min(left, right) : max(left, right));
  }

  const Json::array_t& symbols_;
};

}  // namespace

std::string to_json_text(const FrozenGraph& frozen) {
  if (std::ranges::any_of(frozen.graph.nodes, [](const Node& node) { return node.shape.size() > most_axes; }))
    throw UnsavableError(fmt::format("a tensor has more than {} axes", most_axes));
  Writer writer;
  Json json = writer.write(frozen);
  json["symbols"] = std::move(writer.symbols);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

FrozenGraph from_json_text(std::string_view text) {
  const Json json = Json::parse(text);
  FrozenGraph frozen;
  Reader(json.at("symbols")).read(json, frozen);
  Graph& graph = frozen.graph;
  graph.guarded = false;
  graph.symbol_count = length(json.at("symbols"));
  for (Node& node : std::exchange(graph.nodes, {})) {
    require(node.origin >= 0 && node.origin < length(graph.origins), "a node has no origin");
    require(node.shape.size() <= most_axes, "a node has too many axes");
    graph.add(std::move(node));
  }
  return frozen;
}

}  // namespace axfuse
