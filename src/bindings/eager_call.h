#pragma once

#include "bindings/torch_api.h"
#include "ops/table.h"

namespace axfuse {

/// The Python arguments of one call of an eager operator, read as far as routes ask for them.
class EagerCall final : public ops::Platform {
 public:
  /// `form` is the Python object for the called form, which knows PyTorch's side. Below the dispatcher, PyTorch has
  /// already dealt with autograd, subclasses and modes.
  EagerCall(const TorchApi& torch, const ops::Operator& op, bool in_place, nb::handle form, bool below_dispatcher,
            const nb::tuple& args, const nb::dict& kwargs);

  ops::Obstacle read_rest(ops::Request& request) override;
  bool device_has(std::string_view op) override;
  const ops::Cann& cann() override;

  ops::Request request;
  std::pmr::vector<nb::handle> arguments;  ///< by the operator's parameters; null where the default applies
  std::pmr::vector<nb::handle> tensors;    ///< beside `request.tensors`
  std::vector<nb::handle> outs;
  nb::handle out;
  /// Whether a kernel may only run once PyTorch has seen the call. It is set by `read_rest`.
  bool needs_dispatcher = false;

 private:
  bool bind(const nb::tuple& args, const nb::dict& kwargs);
  bool read(const ops::Parameter& parameter, nb::handle value);
  bool read_tensor(nb::handle tensor, std::pmr::vector<TensorView>& views);

  const TorchApi& torch_;
  nb::handle form_;
  bool below_dispatcher_;
  std::vector<int64_t> device_sizes_;
};

}  // namespace axfuse
