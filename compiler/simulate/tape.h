// A kernel, compiled to a flat list of instructions for a warp.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/loops/kernel.h"
#include "compiler/simulate/operations.h"

namespace tdslc::simulate {

constexpr int kNone = -1;

// In the comments, r is a warp's registers and s its scalars. `to`, `a`, `b` and `c` are places in those.
struct Instruction {
  enum class Code : uint8_t {
    Fast,          // r[to] = operation(r[a], r[b], r[c])
    General,       // r[to] = Tape::operations[a]
    Copy,          // r[to] = r[a]
    Assign,        // the same, in the active threads
    Spread,        // r[to] = s[a]
    ShuffleXor,    // r[to] = r[a] of the thread at distance r[b]
    ShuffleUp,     // likewise
    ScalarMulAdd,  // s[to] = s[a] * s[b] + s[c]
    ScalarDiv,     // s[to] = s[a] // s[b]
    ScalarMod,     // s[to] = s[a] % s[b]
    ScalarMin,     // s[to] = min(s[a], s[b])
    ScalarMax,     // s[to] = max(s[a], s[b])
    Access,        // Tape::accesses[a]
    Check,         // where r[a] is false, subscript r[b] failed at site c; `to` says that it is unsigned
    Require,       // r[a] is true in the active threads, or else Tape::promises[b] is broken
    SaveMask,      // s[to] = active
    RestoreMask,   // active = s[a]
    Narrow,        // keeps active the threads in which r[a] is true, and jumps if there are none
    Otherwise,     // active = s[a] without the threads in s[b]; jumps if there are none
    JumpIfLess,    // if s[a] < s[b]
    Jump,
    Barrier,
    Matrix,  // Tape::matrices[a]
  };
  Code code = Code::Copy;
  int to = 0, a = 0, b = 0, c = 0;  // a jump goes `to` places on from the next instruction
  WarpOperation operation = nullptr;
};

// An i64 that is s[scalar], plus r[varying] if threads differ. Most of the work is then done once a warp.
struct Index {
  int scalar = kNone;
  int varying = kNone;

  int64_t at(const Warp& warp, int lane) const {
    const uint64_t own = varying == kNone ? 0 : warp.registers[varying][lane];
    return static_cast<int64_t>(static_cast<uint64_t>(warp.scalars[scalar]) + own);
  }
};

// The registers of one element.
struct Element {
  int real = kNone;
  int imag = kNone;
};
// One for a scalar, and one for each of the kernel's lanes for a vector.
using Elements = std::vector<Element>;

struct Operation {
  tensor::Op op = tensor::Op::Add;
  Type type = Type::F32;
  std::vector<Type> types;
  std::vector<int> operands;
  int foreign = kNone;  // the function of an Op::Foreign
};

// Of one element in each thread.
struct ElementAccess {
  enum class Kind : uint8_t { Load, Store, Accumulate };
  Kind kind = Kind::Load;
  int memory = 0;
  Index offset;
  int condition = kNone;
  Element data;
  int alignment = 1;  // in bytes
  tensor::Update::Combine combine = tensor::Update::Combine::Overwrite;
};

// A Matrix statement with its operands' places, in the statement's order.
struct MatrixInstruction {
  const loops::Matrix* statement = nullptr;
  std::vector<Elements> results, arguments;
  std::vector<Index> reads, writes;
  std::vector<Index> map;  // of a box copy: the origin, then each axis's extent and stride
};

struct Tape {
  const loops::Kernel* kernel = nullptr;
  std::vector<Instruction> code;
  std::vector<Operation> operations;
  std::vector<ElementAccess> accesses;
  std::vector<MatrixInstruction> matrices;
  std::vector<std::string> promises;

  int register_count = 0, scalar_count = 0;
  int thread_register = kNone, block_scalar = kNone;
  // These are set before a launch, and never written.
  std::map<uint64_t, int> constant_registers;
  std::map<int64_t, int> constant_scalars;
  std::map<sym::Expr, int> host_scalars;
  std::vector<Element> uniforms;  // as Kernel::uniforms

  // By memory. A Private one is a run of registers, with a complex element's parts side by side.
  struct PrivateRun {
    int first = kNone;
    int64_t elements = 0;
  };
  std::vector<PrivateRun> private_runs;
  std::vector<bool> is_written;
};

// The tape refers to the kernel.
Tape compile(const loops::Kernel& kernel);

}  // namespace tdslc::simulate
