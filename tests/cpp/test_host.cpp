#include "test_host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "ir/support.h"

namespace axfuse::testing {

template <typename Visit>
void TestHost::Stored::for_each(Visit visit) const {
  const int64_t count = std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
  for (int64_t flat = 0; flat < count; ++flat) {
    const std::vector<int64_t> at = position_in(sizes, flat);
    void* element =
        data.get() + std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0}) * byte_size(dtype);
    switch (dtype) {
        // clang-format off
      case DType::float32: visit(flat, *static_cast<float*>(element)); break;
      case DType::float64: visit(flat, *static_cast<double*>(element)); break;
      case DType::int64: visit(flat, *static_cast<int64_t*>(element)); break;
      case DType::int32: visit(flat, *static_cast<int32_t*>(element)); break;
      case DType::int16: visit(flat, *static_cast<int16_t*>(element)); break;
      case DType::boolean: case DType::uint8: visit(flat, *static_cast<uint8_t*>(element)); break;
      default: fail("the test host lacks {}", info(dtype).name);
        // clang-format on
    }
  }
}

void TestHost::put(NodeId object, const Array& array, const std::vector<int64_t>& strides) {
  allocate(object, array.dtype, array.sizes, strides);
  tensors_.at(object).for_each([&]<typename Element>(int64_t flat, Element& element) {
    element = std::visit([](auto number) { return static_cast<Element>(number); }, array.values[flat]);
  });
}

Array TestHost::get(NodeId object) const {
  const Stored& stored = tensors_.at(object);
  Array array{stored.dtype, stored.sizes};
  stored.for_each([&]<typename Element>(int64_t, const Element& element) {
    array.values.emplace_back(static_cast<std::conditional_t<std::is_integral_v<Element>, int64_t, double>>(element));
  });
  return array;
}

TensorView TestHost::tensor(NodeId object) {
  const Stored& stored = tensors_.at(object);
  return {stored.data.get(), stored.dtype, stored.sizes, stored.strides};
}

void* TestHost::allocate(NodeId object, DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  int64_t elements = 1;
  for (int k = 0; k < length(sizes); ++k) elements += (sizes[k] - 1) * strides[k];
  const size_t bytes = contains(sizes, 0) ? 0 : elements * byte_size(dtype);
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = (bytes + page - 1) / page * page;
  auto* mapping =
      static_cast<std::byte*>(mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) == 0, "the test is out of memory");
  std::fill_n(mapping + page, usable, std::byte{0xa5});
  const std::shared_ptr<std::byte> data(mapping + page + (guard_front_ ? 0 : usable - bytes),
                                        [=](std::byte*) { munmap(mapping, usable + 2 * page); });
  tensors_[object] = {dtype, {sizes.begin(), sizes.end()}, {strides.begin(), strides.end()}, data};
  return data.get();
}

void TestHost::run_workers(int workers, WorkerFunction work) {
  const auto threads = transformed(count_to(workers), [&](int worker) { return std::jthread(work, worker); });
}

}  // namespace axfuse::testing
