#pragma once

#include <llvm/Support/Error.h>

#include "ir/support.h"

namespace axfuse::cpu {

inline void expect(llvm::Error error) {
  if (error) fail("LLVM: {}", llvm::toString(std::move(error)));
}

template <typename Result>
Result expect(llvm::Expected<Result> result) {
  expect(result.takeError());
  return std::move(*result);
}

}  // namespace axfuse::cpu
