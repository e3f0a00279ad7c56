// Loop IR for one kernel: what one GPU thread, or one CPU thread's share of the tasks, does.
//
// Values are Tensor IR nodes without reads, checks or reductions, whose Variable leaves number
// Kernel::variables. An operation's operands are all scalars or all vectors of Kernel::lanes lanes, except
// that a select of vectors may have a scalar condition. Index nodes are scalars. All index arithmetic is in
// 64 bits. Complex values are only loaded, stored, selected, built and taken apart.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/loops/matrix.h"
#include "compiler/tensor/function.h"

namespace tdslc::loops {

using tensor::Value;

struct Variable {
  std::string name;  // a hint; empty for a temporary
  Type type = Type::F32;
  bool is_vector = false;
  bool is_mutable = false;
};

struct Memory {
  enum class Space : uint8_t {
    Global,   // one of the program's buffers
    Shared,   // of a GPU block
    Private,  // of a thread: its stack or its registers
  };
  Space space = Space::Global;
  std::string name;
  Type type = Type::F32;
  int buffer = -1;  // Global
  sym::Expr count;  // otherwise: elements, known when the generated code is compiled
};

// One element, or one for each lane.
struct Access {
  int memory = 0;
  sym::Expr offset;                         // in elements
  Value condition = tensor::boolean(true);  // scalar; where false, nothing is touched and a load gives 0
  bool is_vector = false;
  sym::Expr lane_stride = 1;
  Value lane_offsets;  // if set, a vector of i64 that is added to the offset in place of the stride
  Value lane_mask;     // if set, a vector of bool that acts on each lane as the condition does
  // The stride is 1, and there is no mask and no offsets. On a GPU the address is also aligned to the
  // vector's size, or to 16 bytes if that is less, and one element of 16 bytes may be whole too.
  bool is_whole = false;
  // If not 0, the load of a misaligned run may read round it, in a memory of so many elements.
  sym::Expr within;
};

struct Statement;
using Block = std::vector<Statement>;

struct Let {  // a mutable variable's first value, too
  int variable = 0;
  Value value;
};
struct Assign {
  int variable = 0;
  Value value;
};
struct LetIndex {
  sym::Expr index;
  Value value;              // a scalar i64
  bool is_natural = false;  // promised: no dividend in it is negative, and every divisor is positive
};
struct Load {
  int variable = 0;
  Access from;
  bool is_last_use = false;  // GPU, for a whole vector: a hint to the cache
};
struct Store {
  Access to;
  Value value;
  Value streams = tensor::boolean(false);  // a scalar, constant on a GPU, that says to spare the cache
};
// GPU: combines a value into memory atomically, lane after lane.
struct Accumulate {
  Access to;
  Value value;
  tensor::Update::Combine combine = tensor::Update::Combine::Add;
};

// The operations that Tensor IR has no node for.
struct Call {
  enum class Function : uint8_t {
    Broadcast,   // (scalar)
    Iota,        // (first): first, first + 1, ...
    FirstLanes,  // (count): a mask of the lanes below the count, which may be any i64
    Any,         // (mask)
    Lane,        // (vector, lane)
    SumOfLanes,  // (vector)
    MinOfLanes,  // (vector)
    MaxOfLanes,  // (vector)
    RandomBits,  // (seed, counters...), all scalars: the last counter goes up by one each lane
    Uniform,     // likewise
    Normal,      // likewise
    Divide,      // (a, b) in f32: may be 2 ulp from a / b
    ShuffleXor,  // (scalar, distance): from the thread of this warp whose number differs by that xor
    ShuffleUp,   // (scalar, distance): from the thread that far below in this warp, else its own
    Lesser,   // (a, b): the bare instruction, for a CPU's vectors with no NaN or CUDA's i32 with no negation
    Greater,  // likewise
    InRegister,  // CPU (vector): itself, which the user's compiler may not load again for each use
    AddAside,    // CPU (vector, vector): their sum, from units that a minimum or maximum leaves idle
  };  // A shuffle is reached by all 32 threads of the warp.
  int variable = 0;
  Function function = Function::Broadcast;
  std::vector<Value> arguments;
};

struct For {  // begin, begin + step, ... while below end; the step is positive
  sym::Expr index, begin, end, step;
  bool unrolls = false;  // its bounds are known when the generated code is compiled
  Block body;
  // CPU: it is compiled as a function, so that nothing round it holds a register. It assigns no outer
  // variable.
  bool is_apart = false;
  int copies = 1;  // CPU: of the body, between two tests of the end
};
struct If {
  Value condition;  // scalar
  Block yes, no;
};
struct Barrier {};  // of a whole GPU block

// Records a fault if `ok` is false, in its first such lane.
struct Check {
  Value ok, subscript;
  int site = 0;
};

// CPU: `index` is the count of elements from `at` to the start of a cache line, less than a line's worth.
struct LetDistanceToLine {
  sym::Expr index;
  Access at;
};

// CPU: to[c * to_stride + r] = from[r * from_stride + c], for r < rows and c < columns.
struct CopyTransposed {
  Access to, from;
  sym::Expr to_stride, from_stride, rows, columns;
};

// CPU and CUDA: starts to fetch an element's cache line. The offset need not be in bounds.
struct Prefetch {
  Access at;
  // Fetches a line some 64 KB further on instead, so that a walk in order reads several pages at once.
  bool interleaves = false;
};

struct Statement : std::variant<Let, Assign, LetIndex, Load, Store, Accumulate, Call, For, If, Barrier, Check,
                                LetDistanceToLine, CopyTransposed, Prefetch, Matrix> {
  using variant::variant;
};

// A scalar that the host computes from sizes, loop indices and Reads of scalar parameters.
struct Uniform {
  int variable = 0;
  Value value;
};

// Any sym variable that a kernel uses and does not bind is one of the host's.
struct Kernel {
  std::string name;
  std::vector<std::string> statements;  // the source that it computes
  std::string schedule;

  sym::Expr lanes = 1;      // a constant on a GPU, and Program::cpu_lanes on a CPU
  sym::Expr first, last;    // CPU: the kernel does the tasks first <= task < last
  sym::Expr block, thread;  // a CPU has only the thread, which means something if the launch has several runs
  int max_threads = 256;    // GPU: in a block
  int resident_blocks = 0;  // GPU: if set, registers are limited so that an SM holds so many blocks
  bool interleaves = false;  // CPU: the instructions of independent vectors should alternate
  MatrixNeeds matrix_needs;

  std::vector<Variable> variables;
  std::vector<Memory> memories;
  std::vector<Uniform> uniforms;
  Block body;
};

}  // namespace tdslc::loops
