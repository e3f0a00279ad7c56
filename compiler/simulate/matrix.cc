#include "compiler/simulate/matrix.h"

#include <algorithm>
#include <cstring>

#include "compiler/simulate/tensor_cores.h"

namespace tdslc::simulate {

namespace {

using Op = loops::Matrix::Op;
using Use = Block::Use;

uint64_t argument(const MatrixInstruction& instruction, const Warp& warp, size_t which, int lane) {
  return warp.registers[instruction.arguments[which][0].real][lane];
}

}  // namespace

MatrixUnit::Outcome MatrixUnit::execute(const MatrixInstruction& instruction, Warp& warp) {
  const loops::Matrix& statement = *instruction.statement;
  const auto each_lane = [&](auto visit) { for_each_lane(warp.active, visit); };
  const auto first_argument = [&](int lane) {
    return static_cast<int64_t>(argument(instruction, warp, 0, lane));
  };
  switch (statement.op) {
    case Op::CopyAsync:
      each_lane([&](int lane) { copy_async(instruction, warp, lane); });
      break;
    case Op::CommitCopies:
      each_lane([&](int lane) { copies_[warp.thread(lane)].commit(); });
      break;
    case Op::WaitForCopies:
      each_lane([&](int lane) {
        copies_[warp.thread(lane)].wait(statement.options[0], [&](const Block::PendingWrite& write) {
          block_.land(write, Block::stamp_of(warp, lane));
        });
      });
      break;
    case Op::LoadFragments:
      load_fragments(block_, instruction, warp);
      break;
    case Op::MultiplyAdd:
      multiply_fragments(block_, instruction, warp);
      break;

    case Op::InitBarrier:
      each_lane([&](int lane) {
        const int64_t offset = instruction.writes[0].at(warp, lane);
        block_.touch(warp, lane, statement.writes[0].memory, offset, 1, Use::Write);
        barriers_[{statement.writes[0].memory, offset}] = {first_argument(lane), first_argument(lane)};
      });
      break;
    case Op::ArriveExpecting:
      each_lane(
          [&](int lane) { signal(barrier_of(instruction, warp, lane), warp, 1, first_argument(lane)); });
      break;
    case Op::Arrive:
      each_lane([&](int lane) { signal(barrier_of(instruction, warp, lane), warp, 1, 0); });
      break;
    case Op::WaitForPhase:
      return wait_for_phase(instruction, warp);
    case Op::SyncWarp:
      sync_warp(warp);
      break;
    case Op::PrefetchMap:
      break;
    case Op::SyncCluster:
      block_.expect_whole_warp(warp, "the cluster's barrier");
      break;
    case Op::ShareWithCluster:
      if (warp.number == 0) share_with_cluster(instruction, warp);
      break;
    case Op::LoadBox:
      each_lane([&](int lane) {
        const Box box = locate_box(instruction, warp, lane);
        copy_box(box, warp, lane, true);
        signal(barrier_of(instruction, warp, lane), warp, 0,
               -std::ssize(box.offsets) * block_.region(box.shared).element_bytes);
      });
      break;
    case Op::StoreBox:
      sync_warp(warp);
      stores_[warp.number].open.push_back(locate_box(instruction, warp, 0));
      stores_[warp.number].commit();
      break;
    case Op::WaitForStores:
      stores_[warp.number].wait(statement.options[0], [&](const Box& box) { copy_box(box, warp, 0, false); });
      sync_warp(warp);
      break;

    case Op::SetRegisters:
      block_.expect_whole_warp(warp, "a change of its registers");
      break;
    case Op::RoundFragments:
      round_fragments(block_, instruction, warp);
      break;
    case Op::BeginProducts:
      block_.expect_whole_warp(warp, "a warpgroup's fence");
      break;
    case Op::GroupMultiplyAdd:
      block_.expect_whole_warp(warp, "a warpgroup's product");
      for (const size_t side : {0, 1}) {
        if (is_private(block_, statement.reads[side].memory)) continue;
        block_.touch(warp, 0, statement.reads[side].memory, instruction.reads[side].at(warp, 0), 1, Use::Read,
                     kSwizzleBytes);
      }
      products_[warp.number].open.push_back({&statement, instruction.writes[0].at(warp, 0),
                                             instruction.reads[0].at(warp, 0),
                                             instruction.reads[1].at(warp, 0)});
      break;
    case Op::CommitProducts:
      products_[warp.number].commit();
      break;
    case Op::WaitForProducts:
      products_[warp.number].wait(statement.options[0], [&](const Product& product) {
        multiply_slabs(block_, *product.statement, warp, product.sums, {product.a, product.b});
      });
      break;
  }
  return Outcome::Done;
}

void MatrixUnit::finish() {
  for (const auto& [warp, stores] : stores_) {
    if (!stores.committed.empty()) block_.fail("it ends while a box is still being stored");
  }
}

void MatrixUnit::copy_async(const MatrixInstruction& instruction, Warp& warp, int lane) {
  const loops::Matrix& statement = *instruction.statement;
  const int size = statement.options[0];
  const auto count = static_cast<int64_t>(argument(instruction, warp, 0, lane));
  if (count > size) block_.fail(warp, lane, "copies more bytes than its piece has");
  std::vector<std::byte> bytes(size);
  if (count > 0) {
    const int memory = statement.reads[0].memory;
    const int64_t elements = count / block_.region(memory).element_bytes;
    std::memcpy(
        bytes.data(),
        block_.touch(warp, lane, memory, instruction.reads[0].at(warp, lane), elements, Use::Read, size),
        count);
  }
  copies_[warp.thread(lane)].open.push_back(block_.start_write(
      warp, lane, statement.writes[0].memory, instruction.writes[0].at(warp, lane), bytes, size));
}

MatrixUnit::PhaseBarrier& MatrixUnit::barrier_of(const MatrixInstruction& instruction, const Warp& warp,
                                                 int lane) {
  const int memory = instruction.statement->writes.back().memory;
  const int64_t offset = instruction.writes.back().at(warp, lane);
  block_.touch(warp, lane, memory, offset, 1, Use::Read);
  const auto found = barriers_.find({memory, offset});
  if (found == barriers_.end()) block_.fail(warp, lane, "uses a barrier that nothing has set up");
  return found->second;
}

void MatrixUnit::signal(PhaseBarrier& barrier, Warp& warp, int64_t arrivals, int64_t bytes) {
  block_.release(warp, barrier.arrived);
  barrier.missing -= arrivals;
  barrier.bytes += bytes;
  if (barrier.missing < 0 || barrier.bytes < 0)
    block_.fail("a barrier gets more arrivals or bytes than it expects");
  if (barrier.missing > 0 || barrier.bytes > 0) return;
  barrier.missing = barrier.arrivals;
  barrier.parity ^= 1;
  barrier.ended = barrier.arrived;
}

MatrixUnit::Outcome MatrixUnit::wait_for_phase(const MatrixInstruction& instruction, Warp& warp) {
  const int lane = std::countr_zero(warp.active);
  const PhaseBarrier& barrier = barrier_of(instruction, warp, lane);
  if (barrier.parity == static_cast<int>(argument(instruction, warp, 0, lane))) return Outcome::Blocked;
  Block::acquire(warp, barrier.ended);
  return Outcome::Done;
}

MatrixUnit::Box MatrixUnit::locate_box(const MatrixInstruction& instruction, const Warp& warp, int lane) {
  const loops::Matrix& statement = *instruction.statement;
  const loops::TensorMap& map = block_.tape().kernel->matrix_needs.maps[statement.options[0]];
  const bool loads = statement.op == Op::LoadBox;
  Box box{.shared = (loads ? statement.writes : statement.reads)[0].memory,
          .global = map.origin.memory,
          .first = (loads ? instruction.writes : instruction.reads)[0].at(warp, lane),
          .offsets = {instruction.map[0].at(warp, lane)}};
  const Region& tensor = block_.region(box.global);
  if (reinterpret_cast<uintptr_t>(tensor.at(*box.offsets[0])) % 16 != 0 ||
      map.axes[0].box * tensor.element_bytes != loops::kBoxLineBytes) {
    block_.fail(warp, lane, "uses a tensor map that is misaligned, or whose lines are not 128 bytes");
  }
  for (size_t axis = 0; axis < map.axes.size(); ++axis) {
    const auto corner = static_cast<int32_t>(argument(instruction, warp, axis + (loads ? 1 : 0), lane));
    const int64_t extent = instruction.map[1 + 2 * axis].at(warp, lane);
    const int64_t stride = instruction.map[2 + 2 * axis].at(warp, lane);
    if (extent < 1 || stride < 0 || (axis == 0 ? corner : stride) * tensor.element_bytes % 16 != 0) {
      block_.fail(warp, lane, "uses a tensor map with an empty or misaligned axis");
    }
    std::vector<std::optional<int64_t>> larger;
    for (int64_t cell = 0; cell < map.axes[axis].box; ++cell) {
      const int64_t at = corner + cell * map.axes[axis].step;
      for (const std::optional<int64_t> inner : box.offsets) {
        larger.push_back(inner && at >= 0 && at < extent ? std::optional(*inner + at * stride)
                                                         : std::nullopt);
      }
    }
    box.offsets = std::move(larger);
  }
  return box;
}

void MatrixUnit::copy_box(const Box& box, const Warp& warp, int lane, bool to_shared) {
  const int64_t bytes = block_.region(box.shared).element_bytes;
  std::byte* lines = block_.touch(warp, lane, box.shared, box.first, std::ssize(box.offsets),
                                  to_shared ? Use::Write : Use::Read, kSwizzleBytes);
  if (to_shared) std::memset(lines, 0, box.offsets.size() * bytes);
  for (int64_t element = 0; element < std::ssize(box.offsets); ++element) {
    if (!box.offsets[element]) continue;
    std::byte* near = lines + swizzled(element * bytes);
    std::byte* far =
        block_.touch(warp, lane, box.global, *box.offsets[element], 1, to_shared ? Use::Read : Use::Write);
    std::memcpy(to_shared ? near : far, to_shared ? far : near, bytes);
  }
}

// A block that has not posted yet counts as 0, and the host runs the launch again.
void MatrixUnit::share_with_cluster(const MatrixInstruction& instruction, const Warp& warp) {
  const int memory = instruction.statement->writes[0].memory;
  const int blocks = instruction.statement->options[0];
  const int64_t turn = block_.take_turn_to_post();
  block_.posts()[{block_.number(), turn}] = argument(instruction, warp, 0, 0);
  for (int rank = 0; rank < blocks; ++rank) {
    const uint64_t bits = block_.posts()[{block_.number() / blocks * blocks + rank, turn}];
    std::memcpy(block_.touch(warp, rank, memory, rank, 1, Use::Write), &bits,
                block_.region(memory).element_bytes);
  }
}

void MatrixUnit::sync_warp(Warp& warp) {
  block_.expect_whole_warp(warp, "a point where it synchronises");
  Clock clock = {};
  block_.release(warp, clock);
  Block::acquire(warp, clock);
}

}  // namespace tdslc::simulate
