/// axfuse from C++, with neither Python nor PyTorch: load a saved program or build a graph, and run it on DLPack
/// tensors in CPU memory.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace axfuse {

/// A file that cannot be used, an argument that does not fit, or a bad index in the data.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Settings {
  int threads = 0;                     ///< zero means one for each core
  std::filesystem::path cache_folder;  ///< where compiled kernels are kept between runs; empty means nowhere
};

struct ResultDeleter {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};
/// A tensor that owns its memory, unless the model returns a view of an argument. It always has strides.
using Result = std::unique_ptr<DLManagedTensor, ResultDeleter>;

struct Parameter {
  std::string name;
  DLDataType dtype;
  std::vector<int64_t> shape;  ///< -1 where a size may vary
};

/// A compiled program. Copies share it, and many threads may run it at once unless it writes to its buffers.
class Model {
 public:
  /// Reads a file from `Program.save` or `Model::save`. Throws `Error`, naming them, if it needs PyTorch's operators.
  [[nodiscard]] static Model load(const std::filesystem::path& path, const Settings& settings = {});

  /// The tensors that `run` takes, flattened in Python's order. An integer argument is a 0-d int64 tensor.
  [[nodiscard]] const std::vector<Parameter>& parameters() const;
  /// Any strides that are not negative serve. The tensors among the results come flattened in Python's order.
  [[nodiscard]] std::vector<Result> run(const std::vector<DLTensor>& arguments) const;
  void save(const std::filesystem::path& path) const;

 private:
  friend class ModelBuilder;
  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Builds a graph from primitives. Operands broadcast as in NumPy, and must have one type.
class ModelBuilder {
 public:
  struct Value {
    int id;
  };
  /// A fixed size, or the name of one that may vary. Equal names mean equal sizes.
  using Extent = std::variant<int64_t, std::string>;

  explicit ModelBuilder(const Settings& settings = {});

  Value argument(const std::string& name, DLDataType dtype, const std::vector<Extent>& shape);
  /// The memory must stay as it is until `compile`, which copies it.
  Value weight(const DLTensor& tensor);
  Value number(double value, DLDataType dtype);

  /// An elementwise primitive: `add`, `mul`, `max`, `lt`, `select`, `exp`, `tanh` and the others of src/ir/ops.h.
  Value apply(const std::string& primitive, const std::vector<Value>& operands);
  Value cast(Value x, DLDataType dtype);
  /// With `add`, `mul`, `min` or `max`. The axes stay, with size 1.
  Value reduce(const std::string& combiner, Value x, const std::vector<int>& axes);
  /// `[batch..., m, k]` times `[batch..., k, n]`.
  Value matmul(Value left, Value right);
  /// The slices of `x` along `axis` that a vector of integers names. A bad index makes `run` throw.
  Value index_select(Value x, int axis, Value index);
  /// `base` with the slices of `source` added where a vector of integers says.
  Value index_add(Value base, int axis, Value index, Value source);
  Value reshape(Value x, const std::vector<Extent>& shape);
  Value permute(Value x, const std::vector<int>& axes);
  Value concat(const std::vector<Value>& pieces, int axis);

  [[nodiscard]] Model compile(const std::vector<Value>& results) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace axfuse

#pragma GCC visibility pop
