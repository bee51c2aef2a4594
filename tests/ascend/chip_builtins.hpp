// Lets an ordinary compiler check kernels against PTO-ISA's implementation for the chip, whose static assertions say
// which types and shapes it takes. PTO-ISA's cost model declares most of what `bisheng` has built in; this is the rest.
#pragma once

#include <cstdint>

#define __COSTMODEL
#define __NPU_ARCH__ 2201
#define __DAV_VEC__
#define PTO_COMM_NOT_SUPPORTED

constexpr int EVENT_ID1 = 1;
int64_t get_block_idx(), get_block_num(), get_subblockdim();

#include <pto/pto-inst.hpp>
// The cost model leaves these out.
#include <pto/npu/a2a3/TAnd.hpp>
#include <pto/npu/a2a3/TBitwiseSOp.hpp>
#include <pto/npu/a2a3/TColExpand.hpp>
#include <pto/npu/a2a3/TExpandS.hpp>
#include <pto/npu/a2a3/TOr.hpp>
