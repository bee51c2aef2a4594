#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/dtype.h"
#include "ir/failure.h"
#include "ir/ops.h"
#include "ir/size.h"

namespace axfuse {

using NodeId = int;

/// `offset + sum(steps[k] * position[k])`.
struct Affine {
  Size offset;
  Shape steps;
  bool operator==(const Affine&) const = default;
};

/// One coordinate for each axis of a source tensor, as a function of a position in another tensor.
using IndexMap = std::vector<Affine>;

/// Where a gather or scatter takes one coordinate of the indexed tensor from.
struct Coordinate {
  enum class Kind : uint8_t {
    axis,           ///< the position along axis `source`
    index,          ///< the element of operand `source`, forced into range; a `Check` reports a bad one
    wrapped_index,  ///< as `index`, and negative values count from the end
  };
  Kind kind = Kind::axis;
  int source = 0;
};

/// What the compiler knows of an object that the host holds.
struct HostValue {
  enum class Kind : uint8_t { opaque, tensor, integer };
  Kind kind = Kind::opaque;
  Shape strides;        ///< of a tensor
  Size value;           ///< of an integer
  bool viewed = false;  ///< the host takes views of the tensor that assume these strides
};

/// An argument of the program.
struct Input {
  HostValue value;
  bool frozen = false;  ///< a weight: every call passes the same values
};

/// Anything the primitives do not express, run by the host. Its operands are objects that the host holds.
struct External {
  HostValue value;
  int call = 0;          ///< the host's number for it
  bool ordered = false;  ///< random, collective, asserting or size-defining: it is kept, and later work waits for it
  bool mutates = false;  ///< it also waits for all earlier work
  bool aliases = false;  ///< the result may share memory with an operand
};

struct Constant {
  Literal value;
};

/// An int64 tensor whose elements are an affine function of their position.
struct Iota {
  Affine value;
};

/// An elementwise primitive over operands of the result's shape.
struct Map {
  Op op = Op::cast;
};

/// Permute, expand, slice, select, flip, diagonal, unfold.
struct View {
  IndexMap source;
};

/// The same elements in row-major order.
struct Reshape {};

struct Concat {
  int axis = 0;
};

/// Operand 0 with a region of it replaced by operand 1.
struct Overlay {
  IndexMap region;
};

/// Reads operand 0. The other operands are int64 indices of the result's shape.
struct Gather {
  std::vector<Coordinate> coordinates;
};

/// Operand 0 with operand 1 combined into it, or written over it in row-major order. The other operands are int64
/// indices of operand 1's shape.
struct Scatter {
  std::vector<Coordinate> coordinates;
  std::optional<Op> combiner;
};

/// Reduced axes stay, with size 1.
struct Reduce {
  Op combiner = Op::add;
  std::vector<int> axes;
};

/// The sum over `axes` of the product of two operands of one shape; those axes stay, with size 1. Each term may be
/// added without rounding it first. It is fast where operand 1 is contiguous along the last axis.
struct Contract {
  std::vector<int> axes;
};

/// Row k of the result combines, in order, rows `[starts[k], starts[k] + counts[k])` of operand 0. Operands 1 and 2 are
/// those int64 vectors; they must stay within operand 0.
struct Segments {
  Op combiner = Op::add;
};

/// An inclusive running reduction, accumulated in the operand's type.
struct Scan {
  Op combiner = Op::add;
  int axis = 0;
};

/// Fails where operand 0 is true, reporting int64 operand 1 at that position.
struct Check {
  Failure failure;
};

/// The operand in memory of its own. With strides, it is a tensor that the host holds.
struct Materialize {
  std::optional<Shape> strides;
  bool row_major = false;  ///< without strides, the layout is otherwise the compiler's choice
};

/// Writes operand 1 to input operand 0 once everything else has read the input's old value.
struct Store {};

using Primitive = std::variant<Input, External, Constant, Iota, Map, View, Reshape, Concat, Overlay, Gather, Scatter,
                               Reduce, Contract, Segments, Scan, Check, Materialize, Store>;

struct Node {
  Primitive primitive;
  std::vector<NodeId> operands;
  DType dtype = DType::float32;
  Shape shape;
  int origin = 0;
  bool frozen = false;  ///< the same in every call; `Graph::add` works it out

  template <typename Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&primitive);
  }
  template <typename... Kinds>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Kinds>(primitive) || ...);
  }

  /// Null unless this is an input or an external.
  [[nodiscard]] const HostValue* host_value() const;
  [[nodiscard]] bool is_held_by_host() const;
  /// Of a tensor that the host holds. Other nodes have none.
  [[nodiscard]] Shape strides() const;
  [[nodiscard]] bool has_effect() const;
};

/// The user's operator that a node came from.
struct Origin {
  std::string op;
  std::string location;  ///< `file:line`, or empty
};

/// Two sizes that must be equal although they are spelled differently. It is verified at run time.
struct Assumption {
  Size left, right;
  int origin = 0;
  std::string complaint = "sizes must match";  ///< `{value}` in it stands for `left`
  ErrorKind error = ErrorKind::runtime;
};

/// When matrix products, convolutions and attention get generated kernels, and not those of the host's libraries.
struct ProductPolicy {
  /// Training saves most products' results and transposes their factors, so fewer of them gain.
  enum class Use : uint8_t { never, where_faster_in_training, where_faster, always };
  /// Instructions that multiply a 16-bit type as it is. The libraries use them, and generated kernels do not.
  enum class Units : uint8_t { none, vectors, matrices };
  Use use = Use::never;
  int panel_bytes = 64;            ///< the columns that the target takes at once
  bool is_measured = true;         ///< `where_faster` has been measured for the target's kind of vectors
  bool blas_fills_vectors = true;  ///< MKL leaves half of each AVX-512 vector unused on AMD's processors
  Units bfloat16 = Units::none;
  Units float16 = Units::none;

  [[nodiscard]] Units units_for(DType dtype) const {
    return dtype == DType::bfloat16 ? bfloat16 : (dtype == DType::float16 ? float16 : Units::none);
  }
};

enum class Processor : uint8_t { cpu, gpu, npu };

/// What holds for a whole graph, and for any graph that is rebuilt from it.
struct GraphContext {
  std::vector<Origin> origins = {Origin{}};
  std::vector<Assumption> assumptions;
  int symbol_count = 0;
  /// What the formulas and rewrites are chosen for, though it may be emulated.
  Processor processor = Processor::cpu;
  /// Eager mode's CUDA kernels are the specification. They round and check in other places than its CPU kernels.
  bool on_gpu = false;
  ProductPolicy products;
  bool guarded = true;                  ///< the caller checks the sizes of the inputs that no kernel reads
  DType widest_float = DType::float64;  ///< that lowering may compute in for the sake of accuracy
};

/// Tensor operations in an order in which they can run.
struct Graph : GraphContext {
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;  ///< objects that the host holds

  /// Appends a node, or throws `InternalError` if it breaks its primitive's rules.
  NodeId add(Node node);
  Size new_symbol(int64_t hint, std::optional<int64_t> at_least = 0) {
    return Size::symbol(symbol_count++, hint, at_least);
  }
  const Node& operator[](NodeId id) const { return nodes[id]; }
};

/// The map of a view that changes nothing.
[[nodiscard]] IndexMap identity_map(int rank);

/// The map that applies `outer` to the coordinates that `inner` gives for a position of rank `rank`.
[[nodiscard]] IndexMap compose(const IndexMap& outer, const IndexMap& inner, int rank);

}  // namespace axfuse
