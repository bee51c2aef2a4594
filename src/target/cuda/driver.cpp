#include "target/cuda/driver.h"

#include "target/shared_library.h"

namespace axfuse::cuda {

Driver::Driver(const std::string& library, int device) {
  const SharedLibrary driver(library);
  driver.find(error_text_, "cuGetErrorString");
  driver.find(current_context_, "cuCtxGetCurrent");
  driver.find(set_context_, "cuCtxSetCurrent");
  driver.find(load_module_, "cuModuleLoadData");
  driver.find(find_function_, "cuModuleGetFunction");
  driver.find(launch_, "cuLaunchKernel");
  int (*start)(unsigned) = nullptr;
  int (*find_device)(int*, int) = nullptr;
  int (*primary_context)(void**, int) = nullptr;
  driver.find(start, "cuInit");
  driver.find(find_device, "cuDeviceGet");
  driver.find(primary_context, "cuDevicePrimaryCtxRetain");
  int handle = 0;
  check(start(0));
  check(find_device(&handle, device));
  check(primary_context(&context_, handle));
}

void Driver::check(int result) const {
  if (result == 0) return;
  const char* text = nullptr;
  error_text_(result, &text);
  throw std::runtime_error(std::string("CUDA error: ") + (text == nullptr ? std::to_string(result) : text));
}

// CUDA's runtime gives a thread its context only when it first needs one.
void Driver::enter() const {
  void* current = nullptr;
  check(current_context_(&current));
  if (current == nullptr) check(set_context_(context_));
}

Driver::Function Driver::load(const std::string& code, const std::string& name) const {
  enter();
  void* module = nullptr;
  Function function = nullptr;
  check(load_module_(&module, code.data()));
  check(find_function_(&function, module, name.c_str()));
  return function;
}

void Driver::launch(Function function, unsigned width, unsigned height, unsigned threads, void* parameter,
                    void* stream) const {
  enter();
  check(launch_(function, width, height, 1, threads, 1, 1, 0, stream, &parameter, nullptr));
}

}  // namespace axfuse::cuda
