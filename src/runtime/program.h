#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "ir/launch.h"
#include "runtime/host.h"
#include "runtime/thread_trials.h"
#include "runtime/workspace.h"

namespace axfuse {

/// A compiled graph. Running it changes nothing in it, so many threads may run one program at once.
struct Program {
  /// Looks at an object that the host holds: learns the symbols that it defines and verifies the rest of its type.
  struct Receive {
    NodeId object = 0;
    int buffer = -1;
    HostValue value;
    DType dtype = DType::float32;
    Shape shape;
    /// A symbol, and its position among the sizes and then the strides.
    std::vector<std::pair<int, int>> definitions;
    bool written = false;
    std::string name;
  };
  struct Verify {
    Size left, right;
    std::string complaint;
    ErrorKind error = ErrorKind::runtime;
  };
  /// Replaces each input that shares memory with a written one by a copy, which keeps the value that it had. Two
  /// written ones must not overlap.
  struct Isolate {
    struct Input {
      NodeId object = 0;
      int buffer = 0;
      DType dtype = DType::float32;
      Shape strides;
      Size bytes;
      bool written = false;
    };
    std::vector<Input> inputs;
    bool refuses = false;  ///< any overlap is an error, since the graph may read the input after the write
  };
  /// Decides whether this call's kernels, which cost this much together, use more than one thread.
  struct ChooseThreads {
    Size cost;
    std::shared_ptr<ThreadTrials> trials = std::make_shared<ThreadTrials>();
  };
  struct CallHost {
    int external = 0;
    std::vector<NodeId> operands;
    NodeId result = 0;
  };
  struct AllocateTensor {
    NodeId object = 0;
    int buffer = 0;
    DType dtype = DType::float32;
    Shape shape, strides;
  };
  struct AllocateBlock {
    int block = 0;
    int buffer = 0;
    Size bytes;
  };
  /// Puts a buffer at an offset in the memory of another.
  struct Carve {
    int buffer = 0;
    int from = 0;
    int64_t offset = 0;
  };
  struct Release {
    NodeId object = 0;
  };
  using Step = std::variant<Receive, Verify, Isolate, ChooseThreads, CallHost, AllocateTensor, AllocateBlock, Carve,
                            Kernel, std::shared_ptr<const DeviceKernel>, Release>;

  std::vector<Step> steps;
  std::vector<NodeId> inputs;
  std::vector<int> written_inputs;  ///< positions in `inputs`
  std::vector<NodeId> outputs;
  std::vector<Failure> failures;
  std::vector<NestFunction> functions;
  std::vector<std::shared_ptr<const void>> code;  ///< keeps the functions loaded
  int object_count = 0;
  int symbol_count = 0;
  int buffer_count = 0;
  int block_count = 0;

  /// Leaves the outputs with the host. Throws `UserError` for bad data, and whatever the host throws.
  void run(Host& host, Workspace& workspace) const;
};

}  // namespace axfuse
