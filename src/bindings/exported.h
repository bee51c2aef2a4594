#pragma once

#include <nanobind/nanobind.h>

namespace axfuse {

void bind_exported_programs(nanobind::module_& module);

}  // namespace axfuse
