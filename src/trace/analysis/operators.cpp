#include "trace/analysis/operators.h"

#include <algorithm>
#include <optional>

namespace axfuse::trace {
namespace {

// These lists have a space on either side of each entry.
constexpr std::string_view idle_operators =
    " _local_scalar_dense _reshape_alias _unsafe_view alias as_strided broadcast_tensors broadcast_to chunk contiguous "
    "detach diagonal empty empty_like empty_strided expand expand_as flatten is_nonzero item lift_fresh movedim mT "
    "narrow new_empty new_empty_strided numpy_T permute record_stream reshape reshape_as resize resolve_conj "
    "resolve_neg "
    "result_type select set slice split split_with_sizes squeeze t to transpose type_as unbind unflatten unfold "
    "unsafe_chunk unsafe_split unsqueeze view view_as view_as_complex view_as_real ";

struct Vocabulary {
  Work work;
  /// Found anywhere in the name, even across its words.
  std::string_view parts;
  /// Found as whole words.
  std::string_view words;
};

/// The first that matches counts, since a kernel's name also holds those of its helpers and arguments.
constexpr Vocabulary vocabularies[] = {
    {Work::fused, "autofuse nvfuser", " triton fused fusion "},
    {Work::library,
     "nccl hccl hcom allreduce allgather reducescatter attention convolution conv1d conv2d conv3d winograd",
     " conv c10d dgrad wgrad fprop fmha flash fft lstm rnn sort topk nonzero unique "},
    {Work::product, "gemm gemv matmul nvjet", " mm bmm addmm baddbmm linear mv addmv dot einsum "},
    {Work::normalization, "softmax layernorm batchnorm groupnorm rmsnorm instancenorm", " bn "},
    {Work::movement, "transdata tensormove embedding",
     " gather scatter index cat concat stack transpose slice strided pad tile repeat flip roll broadcast split pool "
     "pool2d "},
    {Work::reduction, "argmax argmin", " reduce sum mean amax amin max min prod var std norm any all loss logsumexp "},
    {Work::overwrite, "memset", " copy fill zero zeros ones full "},
    {Work::elementwise, "elementwise pointwise dropout",
     " abs adam add addcdiv addcmul adds and bitwise cast ceil clamp clip clone cos div elu eq equal erf exp expm1 "
     "floor fmod ge "
     "gelu greater gt hardsigmoid hardswish hardtanh isinf isnan le lerp less log log1p log2 logical lt maximum "
     "minimum "
     "mish mul muls ne neg not or pow reciprocal relu remainder round rsqrt rsub select sigmoid sign silu sin softplus "
     "sqrt square sub swish tanh threshold tril triu where "},
};

/// `aclnnInplaceAdd_v2` has the words aclnn, inplace, add and v2.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  bool after_upper = false;
  for (const char letter : name) {
    const bool upper = letter >= 'A' && letter <= 'Z';
    const bool in_word = upper || is_digit(letter) || (letter >= 'a' && letter <= 'z');
    if ((!in_word || (upper && !after_upper)) && !words.back().empty()) words.emplace_back();
    if (in_word) words.back() += upper ? static_cast<char>(letter - 'A' + 'a') : letter;
    after_upper = upper;
  }
  return words;
}

bool is_listed(std::string_view list, std::string_view word) {
  return !word.empty() && mentions(list, std::string(" ").append(word).append(" "));
}

}  // namespace

Work classify(std::string_view name) {
  if (name.starts_with("aten::")) {
    const std::string_view base = name.substr(6, name.size() - (name.ends_with('_') ? 7 : 6));
    if (is_listed(idle_operators, base)) return Work::nothing;
    // These read and write whole tensors, whatever their names' words suggest.
    if (is_listed(" _to_copy clamp_max clamp_min masked_fill ", base)) return Work::elementwise;
  }
  const std::vector<std::string> words = words_of(name);
  std::string joined;
  for (const std::string& word : words) joined += word;
  for (const Vocabulary& known : vocabularies) {
    if (std::ranges::any_of(split(known.parts, ' '), [&](std::string_view part) { return mentions(joined, part); }) ||
        std::ranges::any_of(words, [&](const std::string& word) { return is_listed(known.words, word); })) {
      return known.work;
    }
  }
  return Work::unknown;
}

bool is_operator(std::string_view name) {
  const size_t colons = name.find("::");
  return colons != std::string_view::npos && colons == name.rfind("::") && !mentions(name, " ");
}

std::vector<int> working_ranges(const Trace& trace) {
  enum class Role : uint8_t { bystander, works, fused };
  std::vector<std::optional<Role>> roles(trace.texts.size());
  const auto role_of = [&](const Event& range) {
    std::optional<Role>& role = roles[static_cast<size_t>(range.name)];
    const std::string& name = trace.texts[range.name];
    if (!role && is_fused_launch(name)) role = Role::fused;
    if (!role) role = is_operator(name) && classify(name) != Work::nothing ? Role::works : Role::bystander;
    return *role;
  };

  // A parent comes before its children.
  const std::vector<Event>& ranges = trace.host_ranges;
  std::vector<bool> holds_fused(ranges.size());
  for (size_t k = ranges.size(); k-- > 0;) {
    if (ranges[k].range != none && (holds_fused[k] || role_of(ranges[k]) == Role::fused))
      holds_fused[ranges[k].range] = true;
  }
  std::vector<int> working;
  std::vector<bool> counted(ranges.size());
  for (int k = 0; k < std::ssize(ranges); ++k) {
    counted[k] = ranges[k].range != none && counted[ranges[k].range];
    if (counted[k] || holds_fused[k] || role_of(ranges[k]) == Role::bystander) continue;
    counted[k] = true;
    working.push_back(k);
  }
  return working;
}

std::vector<Event> work_of(const Trace& trace) {
  if (!trace.kernels.empty()) return trace.kernels;
  std::vector<Event> work;
  for (const int range : working_ranges(trace)) work.push_back(trace.host_ranges[range]);
  return work;
}

}  // namespace axfuse::trace
