// Loop IR for one export on one target: host steps that launch kernels.
#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/base/target.h"
#include "compiler/loops/kernel.h"
#include "compiler/loops/tuning.h"
#include "compiler/optimize/orders.h"
#include "compiler/plan/plan.h"

namespace tdslc::loops {

struct Step;
using Steps = std::vector<Step>;

// Does nothing if there are no tasks.
struct Launch {
  Kernel kernel;
  sym::Expr tasks;        // a GPU's blocks
  sym::Expr threads = 1;  // GPU: in a block
  sym::Expr grain = 1;    // CPU: a thread takes a multiple of this many tasks
};

// Names a number for the later steps of its list.
struct Define {
  sym::Expr index, value;
  bool rounds_up_to_power_of_two = false;  // at least 1
  bool is_natural = false;                 // as a LetIndex may be
};

// One way to run a kernel of the plan, and what it takes for granted.
struct Variant {
  std::vector<Value> conditions;  // of sizes
  std::vector<int> contiguous;    // buffers
  std::vector<int> aligned;       // buffers that start on 16 bytes
  int compute_capability = 0;     // if set, the GPU must have it: 80 or later, or just 90
  Steps steps;
  int covers = 0;  // it does so many of the next kernels too, whose variants under its conditions are empty
};

// Runs the first variant that applies. The last always does.
struct Choice {
  std::vector<Variant> variants;
  std::string name;  // no other choice of the program has it
  std::vector<tensor::Origin> statements;
  std::vector<Tunable> tunables;
};

// As plan::Loop, with the flag a buffer.
struct Loop {
  tensor::Range range;
  std::optional<int> flag;
  Steps body;
};

struct Step : std::variant<Launch, Define, Choice, Loop, plan::Swap> {
  using variant::variant;
};

struct Buffer : plan::Buffer {
  std::vector<sym::Expr> strides;  // an argument's are variables; scratch is contiguous
  sym::Expr scratch_offset;        // in bytes, a multiple of 256 from an address that is one too
};

std::vector<sym::Expr> contiguous_strides(const std::vector<sym::Expr>& shape);
sym::Expr scratch_bytes_of(const plan::Buffer& buffer);  // rounded up to a multiple of 256

// What one variant needs for its temporaries, after the plan's buffers.
struct Workspace {
  std::vector<Value> conditions;
  sym::Expr bytes;
};

struct Program {
  Target target = Target::Cpu;
  plan::Plan plan;              // with the tensors that lowering added
  std::vector<Buffer> buffers;  // the plan's, then those that lowering added
  Steps steps;
  std::map<std::string, int> name_counts;  // of the choices
  // Scratch holds the plan's buffers, and then the largest workspace whose conditions hold. These, and every
  // scratch offset and shape, are of sizes and the machine's numbers.
  sym::Expr workspace_offset;
  std::vector<Workspace> workspaces;
  sym::Expr scratch_bytes;  // an upper bound: as if all conditions held

  // The same export with its contractions in other orders. The one with the least work runs.
  optimize::Order order;
  std::vector<Program> other_orders;

  // The machine, as sizes.
  sym::Expr processors = sym::Expr::new_size("processors");    // a CPU's threads, a GPU's SMs
  sym::Expr cpu_lanes = sym::Expr::new_size("lanes");          // 4, 8 or 16; a C++ constant
  sym::Expr cpu_registers = sym::Expr::new_size("registers");  // 16 or 32 vectors; a C++ constant
};

struct Options {
  bool deterministic = false;
  bool tiny_tiles = false;
  bool fewest_kernels = false;  // only variants of one launch
  Tuning tuning = {};
  std::map<std::string, int> name_counts = {};  // of the choices in earlier orders
};

Program lower(plan::Plan plan, Target target, const Options& options);

// The program itself, and then its other orders.
std::vector<const Program*> orders_of(const Program& program);
// The one of them that runs at these sizes.
const Program& order_at(const Program& program, const std::map<sym::Expr, int64_t>& sizes);

// The most launches in one call, with a loop's body counted once.
int count_launches(const Steps& steps);

}  // namespace tdslc::loops
