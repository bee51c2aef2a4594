#pragma once

#include <nanobind/nanobind.h>

namespace axfuse {

void bind_eager_operators(nanobind::module_& module);

}  // namespace axfuse
