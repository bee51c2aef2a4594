#include "target/cuda/source.h"

#include "ir/support.h"
#include "target/cuda/expressions.h"

namespace axfuse::cuda {
namespace {

constexpr const char* prelude =
#include "cuda_prelude.inc"
    ;

/// With more variants than this, one function takes the sizes that differ as arguments.
constexpr size_t variant_limit = 2;

using Family = std::vector<const PartCode*>;

bool is_constant(const LaunchArgument& argument) { return argument.buffer < 0 && argument.value.is_static(); }

template <typename Key>
std::vector<Family> grouped(const Family& parts, Key key_of) {
  std::map<std::string, size_t> positions;
  std::vector<Family> families;
  for (const PartCode* part : parts) {
    const auto [entry, is_new] = positions.try_emplace(key_of(*part), families.size());
    if (is_new) families.emplace_back();
    families[entry->second].push_back(part);
  }
  return families;
}

std::string constants_of(const PartCode& part) {
  std::string key;
  for (const LaunchArgument& argument : part.arguments)
    key += is_constant(argument) ? argument.value.text() + "," : "?,";
  return key;
}

std::vector<Family> families_of(const std::vector<PartCode>& parts) {
  std::vector<Family> families;
  for (Family& alike :
       grouped(transformed(parts, [](const PartCode& part) { return &part; }), std::mem_fn(&PartCode::body))) {
    std::vector<Family> variants = grouped(alike, constants_of);
    if (variants.size() > variant_limit) variants = {std::move(alike)};
    std::ranges::move(variants, std::back_inserter(families));
  }
  return families;
}

/// Adds a family's function and arguments, and returns how many of those each of its parts has.
int add_function(Source& source, const Family& family, int number) {
  const std::vector<LaunchArgument>& first = family.front()->arguments;
  source.functions += fmt::format("INLINE void part{}(Index block, const i64* given, u8* shared) {{\n", number);
  std::vector<int> passed;
  for (int k = 0; k < length(first); ++k) {
    if (is_constant(first[k]) &&
        std::ranges::all_of(family, [&](const PartCode* part) { return part->arguments[k] == first[k]; })) {
      source.functions +=
          fmt::format("  constexpr i64 k{} = {};\n", k, literal_text(first[k].value.constant(), DType::int64));
    } else {
      source.functions += fmt::format("  const i64 k{} = given[{}];\n", k, passed.size());
      passed.push_back(k);
    }
  }
  source.functions += family.front()->body + "}\n\n";
  for (const PartCode* part : family) {
    for (const int k : passed) source.arguments.push_back(part->arguments[k]);
    source.blocks.push_back(part->blocks);
    source.conditions.add(part->conditions);
  }
  return length(passed);
}

}  // namespace

Source assemble(const std::vector<PartCode>& parts) {
  Source source{.threads = parts.front().threads};
  const int shared_bytes = std::ranges::max(parts, {}, &PartCode::shared_bytes).shared_bytes;
  source.body = shared_bytes == 0 ? "  u8* const shared = nullptr;\n"
                                  : fmt::format("  __shared__ __align__(16) u8 shared[{}];\n", shared_bytes);
  int number = 0;
  for (const Family& family : families_of(parts)) {
    const int first = length(source.blocks);
    const int first_argument = 2 * length(parts) + length(source.arguments);
    const int each = add_function(source, family, number);
    const std::string given = fmt::format("given.at + {}", first_argument);
    if (parts.size() == 1) {
      source.body += fmt::format("  part0(blockIdx.x, {}, shared);\n", given);
      break;
    }
    source.body += fmt::format(
        "  if (blockIdx.x < given.at[{}]) {{\n"
        "    const int part = part_of_block<{}, {}>(given.at);\n"
        "    const u32 block = block_in_part(given.at, part);\n"
        "    if (block < given.at[{} + part]) part{}(block, {} + (part - {}) * {}, shared);\n"
        "    return;\n  }}\n",
        length(source.blocks) - 1, first, family.size(), parts.size(), number++, given, first, each);
  }
  return source;
}

std::string Source::text(const std::string& name, bool wide) const {
  return fmt::format(
      "using Index = {};\n{}\n{}struct Given {{\n  i64 at[{}];\n}};\n\n"
      "extern \"C\" __global__ void __launch_bounds__({}) {}(const __grid_constant__ Given given) {{\n{}}}\n",
      wide ? "long long" : "int", prelude, functions, 2 * blocks.size() + arguments.size(), threads, name, body);
}

}  // namespace axfuse::cuda
