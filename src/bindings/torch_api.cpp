#include "bindings/torch_api.h"

#include <nanobind/stl/string.h>

#include "ir/support.h"
#include "runtime/dlpack.h"
#include "runtime/workspace.h"
#include "target/shared_library.h"

namespace axfuse {

/// The start of DLPack 1's table of exchange functions, which distributions' older headers lack.
struct ExchangeApi {
  uint32_t major, minor;
  const void* previous;
  std::array<void (*)(), 3> owning_conversions;
  int (*view_of)(void* object, DLTensor* view);
};

namespace {

/// Below this, looking for memory to reuse costs more than the page faults that it may save.
constexpr int64_t recycled_bytes = int64_t{2} << 20;

template <typename... Arguments>
bool any_holds(const nb::list& tests, Arguments... arguments) {
  for (const nb::handle test : tests) {
    if (nb::bool_(test(arguments...))) return true;
  }
  return false;
}

nb::object tuple_of(std::span<const int64_t> numbers) {
  nb::object tuple = checked(PyTuple_New(length(numbers)));
  for (int k = 0; k < length(numbers); ++k)
    PyTuple_SET_ITEM(tuple.ptr(), k, checked(PyLong_FromLongLong(numbers[k])).release().ptr());
  return tuple;
}

}  // namespace

TorchApi::TorchApi(nb::handle hooks, std::unique_ptr<TorchDevice> device)
    : device_(std::move(device)),
      conformed_(hooks.attr("conformed")),
      may_overlap_(hooks.attr("may_overlap")),
      increment_versions_(hooks.attr("increment_versions")),
      profiler_state_(hooks.attr("PROFILER_STATE")),
      profiler_flag_(hooks.attr("PROFILER_FLAG")),
      laziness_tests_(hooks.attr("LAZINESS_TESTS")),
      interceptors_(hooks.attr("INTERCEPTORS")),
      observers_(hooks.attr("OBSERVERS")) {
  const nb::module_ torch = nb::module_::import_("torch");
  for (const DTypeInfo& row : dtype_table) dtypes_.push_back(torch.attr(std::string(row.name).c_str()));
  tensor_type_ = torch.attr("Tensor");
  parameter_type_ = torch.attr("nn").attr("Parameter");
  is_grad_enabled_ = torch.attr("is_grad_enabled");

  // PyTorch loads its library privately, so a global look-up misses it.
  const SharedLibrary library("libtorch_cpu.so", RTLD_NOLOAD);
  library.find(parallel_for_, "torch_parallel_for");
  library.find(get_num_threads_, "torch_get_num_threads");
  library.find(record_function_start_, "aoti_record_function_start");
  library.find(record_function_end_, "aoti_record_function_end");

  exchange_ = static_cast<const ExchangeApi*>(
      PyCapsule_GetPointer(nb::getattr(tensor_type_, "__dlpack_c_exchange_api__").ptr(), "dlpack_exchange_api"));
  if (exchange_ == nullptr) throw nb::python_error();
  if (exchange_->major != 1) throw nb::import_error("this PyTorch speaks a DLPack version that axfuse does not");
}

std::optional<DType> TorchApi::dtype_of(nb::handle torch_dtype) const {
  const auto found = std::ranges::find(dtypes_, torch_dtype.ptr(), &nb::object::ptr);
  return found == dtypes_.end() ? std::nullopt : std::optional(dtype_table[found - dtypes_.begin()].dtype);
}

TensorView TorchApi::view(nb::handle tensor) const {
  if (!PyObject_TypeCheck(tensor.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr()))) {
    throw nb::type_error(fmt::format("expected a tensor and got {}", nb::inst_name(tensor).c_str()).c_str());
  }
  if (const std::optional<TensorView> found = try_view(tensor)) return *found;
  throw nb::type_error("a tensor has another device, type or layout than it was traced with");
}

std::optional<TensorView> TorchApi::try_view(nb::handle tensor) const {
  DLTensor view{};
  if (exchange_->view_of(tensor.ptr(), &view) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = dtype_from(view.dtype);
  if (!dtype || !device_->holds(view)) return std::nullopt;
  // A view without memory makes the program take a plain copy.
  if (!device_->is_strided(tensor)) view.data = nullptr, view.byte_offset = 0;
  const auto rank = static_cast<size_t>(view.ndim);
  return TensorView{
      static_cast<std::byte*>(view.data) + view.byte_offset, *dtype, {view.shape, rank}, {view.strides, rank}};
}

bool TorchApi::is_lazy(nb::handle tensor) const { return any_holds(laziness_tests_, tensor); }
bool TorchApi::is_intercepted() const { return any_holds(interceptors_); }
bool TorchApi::is_observed() const { return any_holds(observers_); }

bool TorchApi::recycles(DType dtype, int64_t elements) const {
  return elements >= recycled_bytes / byte_size(dtype) && device_->type() == kDLCPU;
}

nb::object TorchApi::arguments_for_empty(DType dtype, std::span<const int64_t> sizes,
                                         std::span<const int64_t> strides) const {
  if (recycles(dtype, TensorView{nullptr, dtype, sizes, strides}.span())) return {};
  return nb::make_tuple(tuple_of(sizes), tuple_of(strides), torch_dtype(dtype));
}

nb::object TorchApi::empty(DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides,
                           nb::handle recycler) const {
  const int64_t elements = TensorView{nullptr, dtype, sizes, strides}.span();
  const nb::handle type = torch_dtype(dtype);
  if (!recycles(dtype, elements)) return device_->empty_strided(tuple_of(sizes), tuple_of(strides), type);
  const nb::object made = recycler(tuple_of(sizes), tuple_of(strides), type, elements);
  nb::object tensor = made[0];
  if (nb::cast<bool>(made[1])) advise_huge_pages(view(tensor).data, elements * byte_size(dtype));
  return tensor;
}

nb::object TorchApi::conformed(nb::handle tensor, DType dtype, std::span<const int64_t> strides) const {
  return conformed_(tensor, torch_dtype(dtype), tuple_of(strides));
}

int TorchApi::thread_count() const {
  uint32_t count = 1;
  get_num_threads_(&count);
  return static_cast<int>(count);
}

void TorchApi::run_workers(int workers, WorkerFunction work) const {
  const auto run_range = [](int64_t begin, int64_t end, void* function) {
    for (int64_t worker = begin; worker < end; ++worker)
      (*static_cast<WorkerFunction*>(function))(static_cast<int>(worker));
  };
  if (parallel_for_(0, workers, 1, run_range, &work) != 0) throw std::runtime_error("PyTorch's thread pool failed");
}

bool TorchApi::is_profiling() const { return PyDict_GetItem(profiler_state_.ptr(), profiler_flag_.ptr()) == Py_True; }

void* TorchApi::begin_range(const char* name) const {
  void* range = nullptr;
  record_function_start_(name, nullptr, nullptr, 0, &range);
  return range;
}

}  // namespace axfuse
