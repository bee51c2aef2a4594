// The verifier of tile programs, with each mistake planted that Huawei's simulator would let through.

#include <gtest/gtest.h>

#include "ir/support.h"
#include "target/ascend/allocate.h"
#include "target/ascend/races.h"
#include "target/ascend/tile_builder.h"
#include "target/ascend/verify.h"

namespace axfuse::ascend {
namespace {

/// `buffer1 = exp(buffer0) + exp(buffer0)`, in many tiles.
class TileVerifier : public ::testing::Test {
 protected:
  TileVerifier() {
    TileBuilder builder;
    builder.open_loop("core", 100, "cores", [](const std::string&) { return std::vector<std::string>(); });
    input = builder.new_tile(DType::float32, {16, 64});
    builder.add(Transfer{Pipe::load, input, 0});
    power = builder.compute(Opcode::texp, {input});
    output = builder.compute(Opcode::tadd, {power, power});
    builder.add(Transfer{Pipe::store, output, 1});
    builder.close_loop();
    program = std::move(builder).finish();
    EXPECT_EQ(allocate(program), (2 + 1 + 2) * 16 * 64 * 4);
    synchronize(program);
  }

  template <typename Kind>
  auto find(int skipped = 0) {
    return std::ranges::find_if(program.steps,
                                [&](const Step& step) { return std::holds_alternative<Kind>(step) && skipped-- == 0; });
  }
  Compute& compute(int k) { return std::get<Compute>(*find<Compute>(k)); }
  Transfer& transfer(int k) { return std::get<Transfer>(*find<Transfer>(k)); }

  /// Takes out the flag from one pipe to another.
  void remove_flag(Pipe from, Pipe to) {
    const auto is_it = [&](const auto* flag) { return flag != nullptr && flag->from == from && flag->to == to; };
    const size_t removed = std::erase_if(program.steps, [&](const Step& step) {
      return is_it(std::get_if<SetFlag>(&step)) || is_it(std::get_if<WaitFlag>(&step));
    });
    ASSERT_EQ(removed, 2);
  }

  void expect_refusal(const std::string& reason) const {
    try {
      verify(program);
      ADD_FAILURE() << "accepted, although " << reason;
    } catch (const InternalError& error) {
      EXPECT_NE(std::string(error.what()).find(reason), std::string::npos) << error.what();
    }
  }

  TileProgram program;
  Operand input, power, output;
};

TEST_F(TileVerifier, AcceptsDoubleBufferingWithTwoMeetingsInEachIteration) {
  EXPECT_NO_THROW(verify(program));
  EXPECT_EQ(std::ranges::count_if(program.steps, [](const Step& s) { return std::holds_alternative<WaitFlag>(s); }), 4);
  EXPECT_TRUE(program.tiles[input.tile].doubled_in && program.tiles[output.tile].doubled_in);
  EXPECT_FALSE(program.tiles[power.tile].doubled_in);
}

TEST_F(TileVerifier, FindsArithmeticThatDoesNotWaitForItsLoad) {
  remove_flag(Pipe::load, Pipe::vector);
  remove_flag(Pipe::vector, Pipe::load);
  expect_refusal("PIPE_V may read tile 0 while PIPE_MTE2 still writes it");
}

TEST_F(TileVerifier, FindsAStoreThatDoesNotWaitForItsArithmetic) {
  remove_flag(Pipe::vector, Pipe::store);
  remove_flag(Pipe::store, Pipe::vector);
  expect_refusal("PIPE_MTE3 may read tile 2 while PIPE_V still writes it");
}

TEST_F(TileVerifier, FindsALoadThatOverwritesTheIterationBefore) {
  program.tiles[input.tile].doubled_in.reset();
  expect_refusal("PIPE_MTE2 may write tile 0 while PIPE_V still reads it");
}

TEST_F(TileVerifier, FindsArithmeticThatOverwritesAStoreUnderWay) {
  program.tiles[output.tile].doubled_in.reset();
  expect_refusal("PIPE_V may write tile 2 while PIPE_MTE3 still reads it");
}

TEST_F(TileVerifier, FindsTilesThatShareMemoryAcrossPipes) {
  program.tiles[output.tile].address = program.tiles[input.tile].address;
  expect_refusal("PIPE_MTE2 may write tile 0 while PIPE_V still writes it");
}

TEST_F(TileVerifier, FindsDependentVectorInstructionsWithoutABarrier) {
  program.steps.erase(find<PipeBarrier>());
  expect_refusal("PIPE_V may read tile 1 while PIPE_V still writes it");
}

TEST_F(TileVerifier, FindsALoadThatOvertakesAStoreToGlobalMemory) {
  transfer(1).buffer = 0;
  expect_refusal("PIPE_MTE2 may read buffer 0 while PIPE_MTE3 still writes it");
}

TEST_F(TileVerifier, FindsAScalarReadThatDoesNotWait) {
  program.steps.emplace_back(ForEach{{.tiles = {power.tile}}});
  expect_refusal("PIPE_S may read tile 1 while PIPE_V still writes it");
}

TEST_F(TileVerifier, DoesNotCountOnALoopThatMayRunNoTime) {
  const auto meeting = find<SetFlag>();
  program.steps.insert(program.steps.insert(meeting, Loop{1}) + 5, EndLoop{});
  expect_refusal("PIPE_V may read tile 0 while PIPE_MTE2 still writes it");
}

TEST_F(TileVerifier, FindsAWaitThatNeverEnds) {
  program.steps.erase(find<SetFlag>());
  expect_refusal("waits for a flag that is not set");
}

TEST_F(TileVerifier, FindsAFlagThatIsLeftUp) {
  program.steps.emplace_back(SetFlag{Pipe::load, Pipe::store});
  expect_refusal("set and never waited for");
}

TEST_F(TileVerifier, FindsAPipeThatMayRunAheadAndSetAFlagTwice) {
  remove_flag(Pipe::vector, Pipe::load);
  expect_refusal("may be set again before it has been waited for");
}

TEST_F(TileVerifier, FindsASecondCopyBeyondTheBuffer) {
  program.tiles[output.tile].address = usable_bytes - program.tiles[output.tile].bytes();
  expect_refusal("beyond the 188416 of the unified buffer");
}

TEST_F(TileVerifier, FindsAnUnalignedTile) {
  program.tiles[output.tile].address += 16;
  expect_refusal("not aligned to 32 bytes");
}

TEST_F(TileVerifier, FindsUnalignedRows) {
  program.tiles[input.tile].row_bytes -= 4;
  expect_refusal("not aligned to 32 bytes");
}

TEST_F(TileVerifier, FindsAnInstructionThatTheChipLacks) {
  compute(1) = {Opcode::tdiv, output.as(DType::int32), {power.as(DType::int32), power.as(DType::int32)}};
  expect_refusal("no tdiv for int32");
  compute(1) = {Opcode::tadd, output.as(DType::bfloat16), {power.as(DType::bfloat16), power.as(DType::bfloat16)}};
  expect_refusal("no tadd for bfloat16");
  compute(1) = {Opcode::tcvt, output.as(DType::uint8), {power}};
  expect_refusal("no tcvt from float32 to uint8");
  compute(1) = {Opcode::tcmp, output, {power.as(DType::int32), power.as(DType::int32)}, {.value = "CmpMode::LT"}};
  expect_refusal("no tcmp that orders integers");
}

TEST_F(TileVerifier, FindsAnAtomicAddThatTheChipLacks) {
  transfer(1).adds = true;
  EXPECT_NO_THROW(verify(program));
  transfer(1).tile.dtype = DType::int64;
  expect_refusal("no atomic add for int64");
}

TEST_F(TileVerifier, FindsOperandsThatDoNotMatch) {
  program.tiles[power.tile].rows /= 2;
  expect_refusal("the operands of texp differ in size");
}

TEST_F(TileVerifier, FindsATransposeOfAnOddTile) {
  compute(1) = {Opcode::ttrans, output.as(DType::int32), {power.as(DType::int32)}};
  expect_refusal("not multiples of 32");
}

TEST_F(TileVerifier, FindsATileThatNothingHasWritten) {
  program.steps.erase(find<Transfer>());
  expect_refusal("tile 0 is read before it is written");
}

TEST_F(TileVerifier, FindsAReadThroughTheScalarCacheOfWhatTheKernelStores) {
  transfer(0).offset.buffers = {1};
  expect_refusal("does not see the stores to buffer 1");
}

}  // namespace
}  // namespace axfuse::ascend
