#pragma once

#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace axfuse {

/// One argument of an ATen operator. Integers, symbolic or not, are sizes.
struct Argument {
  /// Anything that no rule reads: a device, a dtype, a complex number.
  struct Other {};
  std::variant<std::monostate, Tensor, Size, double, bool, std::string, Other, std::vector<Argument>> value;
  bool on_host = false;  ///< a 0-d CPU tensor beside GPU tensors
};

struct TensorType {
  DType dtype = DType::float32;
  Shape shape;
};

/// Thrown by a lowering rule for a use of its operator that only PyTorch can run.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void only_if(bool supported, const char* reason) {
  if (!supported) throw Unsupported(reason);
}

/// A call of an ATen operator, with arguments by their schema names and result types as PyTorch computed them.
///
/// It remembers which arguments were read, so a rule cannot overlook one and give a silently wrong result.
class Call {
 public:
  using Arguments = std::map<std::string, Argument, std::less<>>;
  using Results = std::vector<std::optional<TensorType>>;

  /// A result that is `None` or has no user is empty.
  Call(Site site, std::string op, Arguments arguments, Results results, DType default_float = DType::float32)
      : site_(site),
        op_(std::move(op)),
        arguments_(std::move(arguments)),
        results_(std::move(results)),
        default_float_(default_float) {}

  [[nodiscard]] Site site() const { return site_; }
  [[nodiscard]] bool on_gpu() const { return site_.graph->on_gpu; }
  [[nodiscard]] DType widest_float() const { return site_.graph->widest_float; }
  [[nodiscard]] const std::string& op() const { return op_; }
  [[nodiscard]] const Results& results() const { return results_; }
  [[nodiscard]] bool wants(int result) const;
  [[nodiscard]] const TensorType& result(int position = 0) const;
  [[nodiscard]] DType dtype() const { return result().dtype; }
  [[nodiscard]] const Shape& shape() const { return result().shape; }

  /// Whether the overload has this argument and it is not `None`.
  bool has(std::string_view name);
  /// The first of several spellings that the overload uses.
  std::string_view spelling(std::initializer_list<std::string_view> names);
  void ignore(std::initializer_list<std::string_view> names);
  [[nodiscard]] std::optional<std::string> unread_argument() const;

  Tensor tensor(std::string_view name = "self");
  bool is_tensor(std::string_view name);
  bool is_size(std::string_view name);
  /// Whether PyTorch passes it to a kernel by value: a number, or a 0-d CPU tensor beside GPU tensors.
  bool is_by_value(std::string_view name) { return !is_tensor(name) || read(name).on_host; }
  std::vector<std::optional<Tensor>> optional_tensors(std::string_view name);
  Size size(std::string_view name);
  Shape sizes(std::string_view name);
  int64_t integer(std::string_view name);
  std::vector<int64_t> integers(std::string_view name);
  double real(std::string_view name);
  /// Empty for a tensor or a symbolic size.
  std::optional<double> static_number(std::string_view name);
  bool flag(std::string_view name);
  std::string string(std::string_view name);

  /// An axis of a tensor of `rank`, counted from the front. A 0-d tensor counts as 1-D, as in PyTorch.
  int axis(std::string_view name, int rank);
  /// One axis or several; none given means all.
  std::vector<int> axes(std::string_view name, int rank);

  /// A tensor or number converted to `dtype`.
  Tensor operand(std::string_view name, DType dtype);
  /// An operand converted to the result's type and then widened for arithmetic, as elementwise operators see it.
  Tensor input(std::string_view name = "self") { return operand(name, dtype()).to(arithmetic_type(dtype())); }
  /// A number converted straight to the result's arithmetic type.
  Tensor parameter(std::string_view name) { return operand(name, arithmetic_type(dtype())); }
  /// The argument `value` in the result's type, which even as a tensor must fit it.
  Tensor fill_value();
  /// A tensor in its own arithmetic type.
  Tensor widened(std::string_view name = "self");
  /// What `torch.result_type` gives for two operands.
  DType common_type(std::string_view left, std::string_view right);

  /// Leaves the call to PyTorch if `a` exceeds `b`, or raises `complaint` at run time if only that can tell.
  void expect_at_most(const Size& a, const Size& b, const char* complaint, ErrorKind error = ErrorKind::runtime);
  void expect_equal(const Shape& a, const Shape& b, const char* complaint);

  /// Raises `message` at run time where `bad` holds. The operator and its source line are added.
  void check(const Tensor& bad, const Tensor& value, ErrorKind kind, const std::string& message, const Size& bound = 0);
  void check(const Tensor& bad, const std::string& message);

 private:
  const Argument& read(std::string_view name);

  Site site_;
  std::string op_;
  Arguments arguments_;
  Results results_;
  DType default_float_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace axfuse
