#include "kernel/functions.h"

#include <deque>
#include <map>
#include <unordered_map>

#include "ir/support.h"

namespace axfuse {
namespace {

/// A size below this shapes the code (unrolling, shuffles), so it is worth a function of its own.
constexpr int64_t short_size = 32;
/// With more variants than this, one function takes the sizes that differ as arguments.
constexpr size_t variant_limit = 4;

template <typename Visit>
void for_each_size(Nest& nest, Visit visit) {
  visit(nest.streams, false);
  for (Axis& axis : nest.axes) visit(axis.extent, false);
  for (Instr& instr : nest.code) {
    for (Index& index : instr.indices) {
      // These say where a nest works, not how.
      visit(index.offset, instr.kind == Instr::Kind::check || instr.kind == Instr::Kind::bound);
      for (Index::Term& term : index.terms) visit(term.coefficient, false);
    }
  }
}

/// A value that may depend on the tile variables, plus the address of `buffer` if there is one.
struct Argument {
  Size value;
  BufferId buffer = -1;
};

struct Call {
  int function = 0;
  std::vector<Argument> arguments;

  int add_argument(const Size& value, BufferId buffer = -1) {
    arguments.push_back({value, buffer});
    return length(arguments) - 1;
  }
};

void enter(Argument argument, TileSymbols symbols, NestArguments& table) {
  require(symbols.is_linear(argument.value), "arguments are linear in the tile variables");
  for (const int variable : symbols.variables_in(argument.value)) {
    const Size step = argument.value.coefficient_of(symbols(variable));
    argument.value = argument.value - step * symbols(variable);
    table.by_variable.at(variable).arguments.push_back(length(table.buffers));
    table.by_variable[variable].steps.add(step);
  }
  table.buffers.push_back(argument.buffer);
  table.bases.add(argument.value);
}

/// One use of a function.
struct Instance {
  Nest nest;
  Call* call;
  std::vector<Size> sizes;  ///< those that `skeleton` blanks, in order
};

class Extractor {
 public:
  explicit Extractor(TileSymbols symbols) : symbols_(symbols) {}

  void add(const SweepDraft& draft, Nest nest, Call& call) {
    pass_addresses(draft, nest, call);
    Instance instance{nest, &call, {}};
    for_each_size(nest, [&](Size& size, bool incidental) {
      if (is_open(size, incidental)) instance.sizes.push_back(std::exchange(size, short_size));
    });
    const auto [entry, is_new] = family_by_skeleton_.try_emplace(text(nest), families_.size());
    if (is_new) families_.emplace_back();
    families_[entry->second].push_back(std::move(instance));
  }

  std::vector<Nest> finish() && {
    for (std::vector<Instance>& family : families_) {
      std::map<std::string, std::vector<Instance*>> variants;
      for (Instance& instance : family) variants[variant_key(instance)].push_back(&instance);
      if (variants.size() > variant_limit) {
        add_function(transformed(count_to(length(family)), [&](int k) { return &family[k]; }));
      } else {
        for (const auto& [key, instances] : variants) add_function(instances);
      }
    }
    return std::move(functions_);
  }

 private:
  /// Accesses that lie close together share an address, so the function knows that they do.
  void pass_addresses(const SweepDraft& draft, Nest& nest, Call& call) const {
    std::vector<std::pair<Instr, int>> anchors;  // each with its argument
    for (Instr& instr : nest.code) {
      if (!instr.touches_memory()) continue;
      Index& index = instr.indices[0];
      const auto is_near = [&](const Instr& other) {
        if (other.buffer != instr.buffer || other.kind != instr.kind || other.indices[0].terms != index.terms)
          return false;
        return instr.write == Write::assign && other.write == Write::assign &&
               !is_open(index.offset - other.indices[0].offset, false);
      };
      auto anchor = std::ranges::find_if(anchors, is_near, &std::pair<Instr, int>::first);
      if (anchor == anchors.end()) {
        const auto slot = std::ranges::find(draft.scratch, instr.buffer, &std::pair<BufferId, Size>::first);
        Size bytes = index.offset * byte_size(instr.dtype);
        if (slot != draft.scratch.end()) bytes += slot->second + symbols_(tile_variable::scratch);
        anchor =
            anchors.emplace(anchor, instr, call.add_argument(bytes, slot != draft.scratch.end() ? -1 : instr.buffer));
      }
      index.offset = index.offset - anchor->first.indices[0].offset;
      instr.buffer = anchor->second;
    }
  }

  static bool is_open(const Size& size, bool incidental) {
    return incidental || !size.is_static() || std::abs(size.constant()) >= short_size;
  }

  /// Equal for instances that agree on every static size that code could profit from.
  static std::string variant_key(Instance& instance) {
    std::string key;
    for_each_size(instance.nest, [&](const Size& size, bool incidental) {
      key += size.is_static() && !incidental ? size.text() + "," : "?,";
    });
    return key;
  }

  void add_function(const std::vector<Instance*>& instances) {
    Nest nest = instances.front()->nest;
    std::vector<std::pair<Shape, Size>> parameters;  // the values in all instances, and the symbol for them
    int slot = 0;
    for_each_size(nest, [&](Size& size, bool incidental) {
      if (!is_open(size, incidental)) return;
      const Shape values = transformed(instances, [&](const Instance* instance) { return instance->sizes[slot]; });
      ++slot;
      if (size.is_static() && values == Shape(values.size(), size)) return;
      auto parameter = std::ranges::find(parameters, values, &std::pair<Shape, Size>::first);
      if (parameter == parameters.end()) {
        int number = 0;
        for (int k = 0; k < length(instances); ++k) number = instances[k]->call->add_argument(values[k]);
        parameter = parameters.insert(parameter, {values, Size::symbol(number, size.hint(), std::nullopt)});
      }
      size = parameter->second;
    });
    for (Instance* instance : instances) instance->call->function = length(functions_);
    functions_.push_back(std::move(nest));
  }

  TileSymbols symbols_;
  std::unordered_map<std::string, size_t> family_by_skeleton_;
  std::vector<std::vector<Instance>> families_;
  std::vector<Nest> functions_;
};

}  // namespace

std::vector<Nest> extract_functions(const std::vector<SweepDraft*>& drafts, TileSymbols symbols) {
  Extractor extractor(symbols);
  std::deque<Call> calls;
  for (const SweepDraft* draft : drafts) {
    for (const TileNest& tile : draft->nests) extractor.add(*draft, tile.nest, calls.emplace_back());
  }
  std::vector<Nest> functions = std::move(extractor).finish();
  auto call = calls.begin();
  for (SweepDraft* draft : drafts) {
    Sweep& sweep = draft->sweep;
    sweep.arguments.by_variable.resize(tile_variable::origin(length(sweep.axes) + length(sweep.routes)));
    for (const TileNest& tile : draft->nests) {
      sweep.calls.push_back({call->function, length(sweep.arguments.buffers), tile.guards});
      for (const Argument& argument : call++->arguments) enter(argument, symbols, sweep.arguments);
    }
  }
  return functions;
}

}  // namespace axfuse
