// Loop IR for a GPU's tensor cores, and for the asynchronous copies that feed them. Each operation is a
// function of runtime/cuda/{mma,hopper,hopper_mma}.h, which describe the fragments and the layouts.
#pragma once

#include <vector>

#include "compiler/tensor/value.h"

namespace tdslc::loops {

struct Matrix {
  // Each comment gives <options>(writes; reads; arguments).
  enum class Op : uint8_t {
    CopyAsync,      // <bytes>(shared; global; the bytes to read, after which come zeros)
    CommitCopies,   //
    WaitForCopies,  // <pending groups>
    LoadFragments,  // <transposed>(private words; shared line)
    MultiplyAdd,    // <element Type>(private sums; private a, private b)

    InitBarrier,      // (barrier; ; arrivals)
    ArriveExpecting,  // (barrier; ; bytes)
    Arrive,           // <blocks>(barrier; ; the rank in the cluster of the block that has it)
    WaitForPhase,     // (barrier; ; parity)
    SyncWarp,         //
    PrefetchMap,      // <map>
    SyncCluster,      //
    // <blocks>(shared slots; ; value). The whole block has one value, which goes to its rank's slot in each
    // block.
    ShareWithCluster,
    // <map, blocks>(shared, barrier; global; owner, coordinates...). Each of so many blocks of a cluster asks
    // for the same box, and the one whose rank is `owner` fetches it for all.
    LoadBox,
    StoreBox,       // <map>(global; shared; coordinates...)
    WaitForStores,  // <pending boxes>

    SetRegisters,      // <registers a thread, it gets more than before>
    RoundFragments,    // <element Type, cells>(private words; private f32 cells, laid out as sums)
    BeginProducts,     // <sums>(private sums)
    GroupMultiplyAdd,  // <columns, a is transposed, b is, keeps the old sums>(private sums; shared a or
                       // its private words, shared b)
    CommitProducts,    //
    WaitForProducts,   // <pending groups, sums>(private sums)
  };
  struct Address {
    int memory = 0;
    sym::Expr offset;
  };

  Op op = Op::MultiplyAdd;
  std::vector<int> results;  // mutable variables, which it may also read
  std::vector<tensor::Value> arguments;
  std::vector<Address> reads, writes;
  std::vector<int> options;  // known when compiling
};

// A box in shared memory is lines of so many bytes, and a warpgroup's operands are slabs of so many rows.
constexpr int64_t kBoxLineBytes = 128;
constexpr int64_t kSlabRows = 64;
constexpr int64_t kSlabBytes = kSlabRows * kBoxLineBytes;
constexpr int64_t kSlabCells = 32;  // a thread's sums of 64 by 64

// A buffer as box copies see it. Every expression is the host's.
struct TensorMap {
  struct Axis {
    sym::Expr extent, stride;
    int64_t box = 1, step = 1;  // a box takes so many cells, so far apart
  };
  Matrix::Address origin;
  std::vector<Axis> axes;  // fastest first
};

// What a kernel's Matrix statements ask of its launch.
struct MatrixNeeds {
  std::vector<TensorMap> maps;
  int cluster = 1;  // neighbouring blocks that run together
};

}  // namespace tdslc::loops
