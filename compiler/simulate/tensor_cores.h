// The arithmetic and the layouts of tensor cores, as runtime/cuda/mma.h and hopper_mma.h describe them.
#pragma once

#include <array>

#include "compiler/simulate/block.h"

namespace tdslc::simulate {

// The swizzle repeats every eight lines.
constexpr int kSwizzleBytes = 8 * loops::kBoxLineBytes;
// Where a byte of a box lies in shared memory.
constexpr int64_t swizzled(int64_t byte) { return byte ^ (byte / loops::kBoxLineBytes % 8 * 16); }

void load_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp);
void multiply_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp);
void round_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp);
bool is_private(const Block& block, int memory);
// One warp's share of a GroupMultiplyAdd, at the offsets that it had when it was started.
void multiply_slabs(Block& block, const loops::Matrix& statement, Warp& warp, int64_t sums,
                    std::array<int64_t, 2> operands);

}  // namespace tdslc::simulate
