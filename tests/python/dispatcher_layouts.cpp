// Compiles, with -fno-access-control, only if the extension's stand-ins match the installed PyTorch's types.

#include <ATen/core/dispatch/Dispatcher.h>

#include "bindings/eager_layouts.h"

namespace ours = axfuse::layouts;

template <typename Theirs, typename Ours>
constexpr bool is_passed_alike = sizeof(Theirs) == sizeof(Ours) &&
                                 std::is_trivially_destructible_v<Theirs> == std::is_trivially_destructible_v<Ours>;

#define SAME_MEMBER(Theirs, theirs, Ours, ours) \
  static_assert(offsetof(Theirs, theirs) == offsetof(Ours, ours) && sizeof(Theirs::theirs) == sizeof(Ours::ours))

static_assert(is_passed_alike<c10::DispatchKey, ours::DispatchKey>);
static_assert(is_passed_alike<c10::DispatchKeySet, ours::DispatchKeySet>);
static_assert(is_passed_alike<c10::impl::CppSignature, const void*>);
static_assert(is_passed_alike<at::Tensor, ours::Tensor>);

static_assert(std::is_same_v<c10::Stack, std::vector<c10::IValue>> && sizeof(c10::IValue) == sizeof(ours::Value));
SAME_MEMBER(c10::IValue, payload.u.as_int, ours::Value, integer);
SAME_MEMBER(c10::IValue, payload.u.as_bool, ours::Value, truth);
SAME_MEMBER(c10::IValue, payload.u.as_intrusive_ptr, ours::Value, list);
SAME_MEMBER(c10::IValue, payload.as_tensor, ours::Value, tensor);
SAME_MEMBER(c10::ivalue::ConstantString, str_, ours::String, text);
SAME_MEMBER(c10::detail::ListImpl, list, ours::List, items);

static_assert(static_cast<int>(c10::IListRefTag::Unboxed) == ours::TensorList::array);
SAME_MEMBER(at::ITensorListRef, payload_.unboxed.Data, ours::TensorList, first);
SAME_MEMBER(at::ITensorListRef, payload_.unboxed.Length, ours::TensorList, count);
SAME_MEMBER(at::ITensorListRef, tag_, ours::TensorList, kind);

static_assert(is_passed_alike<c10::OperatorName, ours::OperatorName>);
SAME_MEMBER(c10::OperatorName, overload_name, ours::OperatorName, overload);
static_assert(is_passed_alike<c10::OperatorHandle, ours::OperatorHandle>);
SAME_MEMBER(c10::OperatorHandle, operatorDef_, ours::OperatorHandle, entry);
static_assert(offsetof(c10::Dispatcher::OperatorDef, op) == 0);

static_assert(is_passed_alike<c10::KernelFunction, ours::KernelFunction>);
SAME_MEMBER(c10::KernelFunction, boxed_kernel_func_.functor_, ours::Kernel, functor);
SAME_MEMBER(c10::KernelFunction, boxed_kernel_func_.boxed_kernel_func_, ours::Kernel, boxed);
SAME_MEMBER(c10::KernelFunction, unboxed_kernel_func_, ours::Kernel, unboxed);
SAME_MEMBER(c10::KernelFunction, tokens_, ours::KernelFunction, tokens);
static_assert(std::is_same_v<c10::BoxedKernel::InternalBoxedKernelFunction,
                             void(c10::OperatorKernel*, const c10::OperatorHandle&, c10::DispatchKeySet, c10::Stack*)>);

static_assert(is_passed_alike<c10::RegistrationHandleRAII, ours::Registration>);
static_assert(std::is_same_v<decltype(c10::RegistrationHandleRAII::onDestruction_), std::function<void()>>);

// A symbol's name does not say what its function returns.
template <typename Result, typename Class, typename... Parameters>
Result result_of(Result (Class::*)(Parameters...));
template <typename Result, typename Class, typename... Parameters>
Result result_of(Result (Class::*)(Parameters...) const);

static_assert(std::is_same_v<decltype(result_of(&c10::Dispatcher::findSchemaOrThrow)), c10::OperatorHandle>);
static_assert(std::is_same_v<decltype(result_of(&c10::Dispatcher::registerImpl)), c10::RegistrationHandleRAII>);
static_assert(std::is_same_v<decltype(result_of(&c10::impl::OperatorEntry::computeDispatchTableEntry)),
                             const c10::KernelFunction&>);
