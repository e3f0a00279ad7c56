#include "compiler/simulate/execute.h"

#include <algorithm>

#include "compiler/simulate/matrix.h"
#include "compiler/symbolic/integers.h"
#include "compiler/tensor/foreign.h"

namespace tdslc::simulate {
namespace {

using Code = Instruction::Code;

class Executor {
 public:
  Executor(Block& block, std::optional<FailedCheck>& failed)
      : block_(block), tape_(block.tape()), matrix_unit_(block), failed_(failed) {}

  void run(std::mt19937_64& random) {
    std::vector<Warp*> order;
    for (Warp& warp : block_.warps()) order.push_back(&warp);
    while (count(Warp::State::Finished) < order.size()) {
      shuffle(order, random);
      bool has_moved = false;
      for (Warp* warp : order) {
        if (warp->state == Warp::State::Running) has_moved = advance(*warp) || has_moved;
      }
      if (count(Warp::State::Running) == 0) {
        if (count(Warp::State::AtBarrier) > 0) pass_barrier();
      } else if (!has_moved) {
        block_.fail("deadlock: every warp is waiting");
      }
    }
    matrix_unit_.finish();
  }

 private:
  size_t count(Warp::State state) const { return std::ranges::count(block_.warps(), state, &Warp::state); }

  void pass_barrier() {
    const Warp& first = *std::ranges::find(block_.warps(), Warp::State::AtBarrier, &Warp::state);
    Clock clock = {};
    for (Warp& warp : block_.warps()) {
      if (warp.state != Warp::State::AtBarrier || warp.next != first.next) fail_barrier(warp, 0);
      block_.release(warp, clock);
    }
    for (Warp& warp : block_.warps()) {
      Block::acquire(warp, clock);
      warp.state = Warp::State::Running;
    }
  }

  [[noreturn]] void fail_barrier(const Warp& warp, int lane) const {
    block_.fail(warp, lane, "does not reach a barrier at which others wait");
  }

  static void call_foreign(const Operation& operation, Warp& warp, Register& result) {
    for_each_lane(warp.active, [&](int lane) {
      std::vector<tensor::Scalar> operands;
      for (const int operand : operation.operands)
        operands.push_back(
            tensor::from_bits(operation.types[operands.size()], warp.registers[operand][lane]));
      result[lane] = bits_of(operation.type, tensor::evaluate_foreign(operation.foreign, operands));
    });
  }

  static void operate(const Operation& operation, Warp& warp, Register& result) {
    if (operation.foreign != kNone) return call_foreign(operation, warp, result);
    std::array<uint64_t, kMostOperands> bits = {};
    const size_t count = operation.operands.size();
    for_each_lane(warp.active, [&](int lane) {
      for (size_t place = 0; place < count; ++place)
        bits.at(place) = warp.registers[operation.operands[place]][lane];
      result[lane] = apply_to_bits(operation.op, operation.type, operation.types, {bits.data(), count});
    });
  }

  void shuffle_lanes(const Instruction& instruction, Warp& warp) const {
    block_.expect_whole_warp(warp, "a shuffle");
    for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
      const uint64_t distance = warp.registers[instruction.b][lane];
      if (distance >= kWarpSize)
        block_.fail(warp, static_cast<int>(lane), "shuffles with a thread of another warp");
      const uint64_t below = lane >= distance ? lane - distance : lane;
      const uint64_t source = instruction.code == Code::ShuffleXor ? lane ^ distance : below;
      warp.registers[instruction.to][lane] = warp.registers[instruction.a][source];
    }
  }

  void check(const Instruction& instruction, const Warp& warp) {
    const Mask faulty = warp.active & ~ballot(warp.registers[instruction.a]);
    if (faulty == 0 || failed_) return;
    const uint64_t subscript = warp.registers[instruction.b][std::countr_zero(faulty)];
    failed_ = FailedCheck{instruction.c, static_cast<int64_t>(subscript), instruction.to != 0};
  }

  void require(const Instruction& instruction, const Warp& warp) const {
    const Mask faulty = warp.active & ~ballot(warp.registers[instruction.a]);
    if (faulty != 0)
      block_.fail(warp, std::countr_zero(faulty), "finds that " + tape_.promises[instruction.b]);
  }

  // Runs a warp until it finishes or must wait, and says whether it moved at all.
  bool advance(Warp& warp) {
    Register* const r = warp.registers.data();
    int64_t* const s = warp.scalars.data();
    const Instruction* const code = tape_.code.data();
    const Instruction* const end = code + tape_.code.size();
    bool has_moved = false;
    for (const Instruction* at = code + warp.next; at != end; ++at, has_moved = true) {
      const auto& [kind, to, a, b, c, operation] = *at;
      switch (kind) {
        case Code::Fast:
          operation(r[to], r[a], r[b], r[c]);
          break;
        case Code::General:
          operate(tape_.operations[a], warp, r[to]);
          break;
        case Code::Copy:
          r[to] = r[a];
          break;
        case Code::Assign:
          if (warp.active == warp.threads) {
            r[to] = r[a];
          } else {
            for_each_lane(warp.active, [&](int lane) { r[to][lane] = r[a][lane]; });
          }
          break;
        case Code::Spread:
          r[to].fill(static_cast<uint64_t>(s[a]));
          break;
        case Code::ShuffleXor:
        case Code::ShuffleUp:
          shuffle_lanes(*at, warp);
          break;
        case Code::ScalarMulAdd:
          s[to] = sym::wrapping_add(sym::wrapping_mul(s[a], s[b]), s[c]);
          break;
        case Code::ScalarDiv:
          s[to] = sym::floor_quotient(s[a], s[b]);
          break;
        case Code::ScalarMod:
          s[to] = sym::floor_remainder(s[a], s[b]);
          break;
        case Code::ScalarMin:
          s[to] = std::min(s[a], s[b]);
          break;
        case Code::ScalarMax:
          s[to] = std::max(s[a], s[b]);
          break;
        case Code::Access:
          block_.execute(tape_.accesses[a], warp);
          break;
        case Code::Check:
          check(*at, warp);
          break;
        case Code::Require:
          require(*at, warp);
          break;
        case Code::SaveMask:
          s[to] = warp.active;
          break;
        case Code::RestoreMask:
          warp.active = static_cast<Mask>(s[a]);
          break;
        case Code::Narrow:
          warp.active &= ballot(r[a]);
          if (warp.active == 0) at += to;
          break;
        case Code::Otherwise:
          warp.active = static_cast<Mask>(s[a] & ~s[b]);
          if (warp.active == 0) at += to;
          break;
        case Code::JumpIfLess:
          if (s[a] < s[b]) at += to;
          break;
        case Code::Jump:
          at += to;
          break;
        case Code::Barrier:
          if (warp.active != warp.threads) fail_barrier(warp, std::countr_one(warp.active));
          warp.state = Warp::State::AtBarrier;
          warp.next = at + 1 - code;
          return true;
        case Code::Matrix:
          if (matrix_unit_.execute(tape_.matrices[a], warp) == MatrixUnit::Outcome::Done) break;
          warp.next = at - code;
          return has_moved;
      }
    }
    warp.state = Warp::State::Finished;
    return true;
  }

  Block& block_;
  const Tape& tape_;
  MatrixUnit matrix_unit_;
  std::optional<FailedCheck>& failed_;
};

}  // namespace

void execute(Block& block, std::mt19937_64& random, std::optional<FailedCheck>& failed) {
  Executor(block, failed).run(random);
}

}  // namespace tdslc::simulate
