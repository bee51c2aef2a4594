#include "bindings/exported.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/builder.h"
#include "export/file.h"
#include "export/plain_host.h"

namespace axfuse {
namespace {

/// A weight as a tensor over the graph's own memory.
nb::object tensor_of_weight(const FrozenGraph& frozen, const Node& input, int64_t offset, const TorchApi& torch) {
  const PlainObject weight = PlainObject::of_weight(input, frozen.data_at(offset));
  const nb::capsule owner(new std::shared_ptr(frozen.weights),
                          [](void* held) noexcept { delete static_cast<std::shared_ptr<Block>*>(held); });
  // An empty weight claims one element, which is never read, since bytes cannot be viewed as a wider type without.
  const size_t count = std::max<size_t>(weight.storage.size(), byte_size(weight.dtype));
  const nb::object bytes = nb::cast(nb::ndarray<nb::pytorch, uint8_t>(weight.data, {count}, owner));
  return bytes.attr("view")(torch.torch_dtype(weight.dtype)).attr("as_strided")(weight.sizes, weight.strides);
}

/// A compiled frozen graph. `axfuse.Program` derives from it, and sees to the calls that are not plain.
class BoundProgram {
 public:
  using Calls = std::vector<std::tuple<nb::object, nb::tuple, nb::dict>>;

  /// `calls` and `result` have a node for each operand and output, in order. `finish` is `None`, or applied to each
  /// result.
  BoundProgram(const Compiler& compiler, const FrozenGraph& frozen, const Calls& calls, nb::handle result,
               nb::object finish, nb::object recycler, bool takes_plain_calls)
      : torch_(compiler.torch), finish_(std::move(finish)), takes_plain_calls_(takes_plain_calls) {
    const Graph& graph = frozen.graph;
    std::vector<PythonCall> python_calls;
    std::vector<size_t> operand_counts;
    for (const auto& [function, arguments, keywords] : calls) {
      std::vector<NodeId> operands;
      python_calls.push_back(PythonCall::of(function, arguments, keywords, operands));
      operand_counts.push_back(operands.size());
    }
    std::vector<NodeId> outputs;
    ValuePattern pattern(result, outputs);
    bool holes_fit = outputs.size() == graph.outputs.size();
    for (const Node& node : graph.nodes) {
      if (const auto* external = node.as<External>()) {
        holes_fit &= operand_counts.at(external->call) == node.operands.size();
        calls_pytorch_ = true;
      }
      if (!node.is<Input>()) continue;
      const std::optional<int64_t> offset = frozen.offsets[inputs_.size()];
      if (!offset)
        arguments_.push_back({length(inputs_), node.dtype, node.host_value()->kind == HostValue::Kind::tensor});
      inputs_.push_back(offset ? tensor_of_weight(frozen, node, *offset, *torch_) : nb::object());
    }
    if (!holes_fit) throw FormatError("the operators' arguments do not fit the graph");
    Compiled compiled = [&] {
      const nb::gil_scoped_release unlocked;
      return compile(graph, compiler.target);
    }();
    explanation = compiled.explanation;
    executable_.emplace(torch_, std::move(compiled), std::move(python_calls), std::move(pattern), std::move(recycler));
  }

  static nb::object call(nb::pointer_and_handle<BoundProgram> self, const nb::args& args, const nb::kwargs& kwargs) {
    return kwargs.empty() && self.p->is_plain(args) ? self.p->run(args) : self.h.attr("_call_in_general")(args, kwargs);
  }

  /// The arguments have been checked for all but their sizes.
  [[nodiscard]] nb::object run(const nb::tuple& given) const {
    if (given.size() != arguments_.size()) throw nb::type_error("the number of arguments does not fit the graph");
    std::vector<PyObject*> all = transformed(inputs_, [](const nb::object& input) { return input.ptr(); });
    for (size_t k = 0; k < arguments_.size(); ++k) all[arguments_[k].input] = given[k].ptr();
    nb::object result = executable_->run_on(all);
    return finish_.is_none() ? result : finish_(result);
  }

  Explanation explanation;

 private:
  struct Argument {
    int input;
    DType dtype;
    bool is_tensor;
  };

  [[nodiscard]] bool is_plain(const nb::args& given) const {
    if (!takes_plain_calls_ || given.size() != arguments_.size() || (calls_pytorch_ && torch_->is_observed()))
      return false;
    for (size_t k = 0; k < arguments_.size(); ++k) {
      const nb::handle value = given[k];
      if (!arguments_[k].is_tensor || !torch_->is_plain_tensor(value)) return false;
      const std::optional<TensorView> view = torch_->try_view(value);
      if (!view || view->dtype != arguments_[k].dtype || torch_->is_lazy(value) || torch_->requires_grad(value))
        return false;
    }
    return true;
  }

  std::shared_ptr<const TorchApi> torch_;
  nb::object finish_;
  bool takes_plain_calls_;
  bool calls_pytorch_ = false;
  std::vector<nb::object> inputs_;  ///< the weights, and null for each argument
  std::vector<Argument> arguments_;
  std::optional<Executable> executable_;
};

}  // namespace

void bind_exported_programs(nb::module_& module) {
  const nb::exception<FormatError> format_error(module, "FormatError", PyExc_ValueError);
  const nb::exception<UnsavableError> unsavable_error(module, "UnsavableError", PyExc_ValueError);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::filesystem::filesystem_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
    }
  });
  nb::class_<ForeignCall>(module, "ForeignCall")
      .def(nb::init<std::string, std::string, Shape>())
      .def_ro("op", &ForeignCall::op)
      .def_ro("arguments", &ForeignCall::arguments)
      .def_ro("sizes", &ForeignCall::sizes);
  nb::class_<FrozenGraph>(module, "FrozenGraph")
      .def_ro("calls", &FrozenGraph::calls)
      .def_ro("signature", &FrozenGraph::signature)
      .def_ro("weight_bytes", &FrozenGraph::weight_bytes)
      .def_static("load", &load, nb::call_guard<nb::gil_scoped_release>())
      .def("save", [](FrozenGraph frozen, const std::filesystem::path& path, std::vector<ForeignCall> calls,
                      ForeignCall signature) {
        frozen.calls = std::move(calls);
        frozen.signature = std::move(signature);
        const nb::gil_scoped_release unlocked;
        save(frozen, path);
      });
  nb::class_<BoundProgram>(module, "BoundProgram")
      .def(nb::init<const Compiler&, const FrozenGraph&, const BoundProgram::Calls&, nb::handle, nb::object, nb::object,
                    bool>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("__call__", &BoundProgram::call)
      .def("_run", &BoundProgram::run)
      .def_ro("_explanation", &BoundProgram::explanation);
}

}  // namespace axfuse
