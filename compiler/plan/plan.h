// The plan: which statements share a kernel, each kernel's family, and where every tensor lives.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/base/target.h"
#include "compiler/tensor/function.h"

namespace tdslc::plan {

enum class Family : uint8_t { Map, Reduce, Contract, Chain, Scan, Scatter, Plain };
std::string_view name_of(Family family);

// An index that runs from 0.
struct Axis {
  sym::Expr index, extent;
};

// What a kernel writes. Whatever else the kernel computes is inlined in these values.
struct Output {
  tensor::TensorId tensor = 0;
  std::vector<tensor::Value> subscripts;
  tensor::Value value;
  tensor::Value condition = tensor::boolean(true);
  bool spans_inner = false;  // written at each point of the inner ranges, not once for all of them
  bool is_stored = true;     // false for a scan's state that only its next step needs
  std::optional<tensor::TensorId> base = {};  // of an update: what the cells not written keep
  tensor::Update::Combine combine = tensor::Update::Combine::Overwrite;  // other only in a Scatter
};

// Every value in an output.
std::vector<tensor::Value*> values_of(Output& output);
std::vector<tensor::Value> values_of(const std::vector<Output>& outputs);

// Lets a reduction share a pass with an earlier one that its terms depend on.
struct Link {
  enum class Kind : uint8_t {
    Exponential,  // the terms have the factor exp(f - max f)
    Variance,     // the terms are (f - mean f) squared
  };
  Kind kind = Kind::Exponential;
  size_t follower = 0, leader = 0;  // places in the pass
  tensor::Value dependence;         // the maximum or the mean, as the follower's terms have it
};

// Reduce nodes that take one sweep over the inner ranges together. Leaders come before their followers.
struct Pass {
  std::vector<tensor::Value> reductions;
  std::vector<Link> links;
};

// Reductions whose terms combine values of (batch, m, k) with values of (batch, n, k).
struct Contraction {
  std::vector<Axis> batch, m, n, k;  // each slowest first; only `batch` may be empty
  std::vector<tensor::Value> a;      // use no n index
  std::vector<tensor::Value> b;      // use no m index
  struct Product {
    tensor::Value reduction;  // the Reduce node, as the outputs have it
    // Its terms, in which Variable s is a[s], and Variable a.size() + s is b[s]. They use no index.
    std::vector<tensor::Value> terms;
  };
  std::vector<Product> products;
};

// Reductions along the columns of a matrix whose cells are computed a tile at a time, and never stored. The
// kernel's one pass has them all. An output has the batch and row axes, and may have the width.
struct Chain {
  std::vector<Axis> batch;
  Axis row, column;
  std::optional<Axis> width;  // of the products' results; without products, a small constant
  // A sum inside the terms, over values of (batch, row, depth) and of (batch, column, depth).
  struct Score {
    tensor::Value reduction;  // the Reduce node, as the terms have it
    Axis depth;
    tensor::Value a, b;
    tensor::Value term;  // in which Variable 0 is `a`, and Variable 1 is `b`
  };
  std::vector<Score> scores;
  // A reduction that has the width: the sum of a cell's weight times a value of (batch, column, width).
  struct Product {
    size_t place = 0;  // in the pass
    tensor::Value weight, operand;
  };
  std::vector<Product> products;
  std::vector<tensor::TensorId> members;  // the tensors that it computes, stored or not
};

// An output may share its memory with a tensor that the kernel reads, if no point reads a cell that another
// writes. So a lowering evaluates every output of a point before it stores any, and visits no point twice.
struct Kernel {
  Family family = Family::Plain;
  std::vector<Axis> axes;  // slowest first; their points are independent, except in a Scatter
  // Reduce, Contract and Chain: the ranges of every reduction in `passes`. Plain and Scatter: serial loops.
  std::vector<tensor::Range> inner;
  std::vector<Output> outputs;

  std::vector<Pass> passes;                // Reduce, Contract, Chain
  bool runs_along_inner = false;           // Reduce: memory is contiguous along `inner`, not along `axes`
  std::optional<Contraction> contraction;  // Contract
  std::optional<Chain> chain;              // Chain
  std::vector<tensor::Scan::Axis> steps;   // Scan: `axes` are its lanes

  std::vector<tensor::Origin> statements;
  std::vector<std::string> reasons;  // why other families declined
};

// What a read in a Scan kernel is to the step that makes it.
enum class ScanRead : uint8_t { Input, ThisStep, PreviousStep, EarlierStep };
ScanRead classify_scan_read(const Kernel& kernel, tensor::Value read);

// The reads of a kernel's outputs and ranges.
std::vector<tensor::Value> reads_of(const Kernel& kernel);

struct Loop;
// Exchanges the memory of two scratch buffers.
struct Swap {
  int first = 0, second = 0;
};
using Step = std::variant<Kernel, Loop, Swap>;

// Counted on the host, unless it has a flag: then it runs while that rank-0 bool is true, with no index.
struct Loop {
  tensor::Range range;  // of sizes, scalar parameters and outer loops' indices
  std::optional<tensor::TensorId> flag;
  std::vector<Step> body;
  tensor::Origin origin;
};

// Holds one tensor after another, all of one type and shape.
struct Buffer {
  enum class Kind : uint8_t { Input, Scalar, Inout, Result, Scratch };
  Kind kind = Kind::Scratch;
  std::string name;
  Type type = Type::F32;
  std::vector<sym::Expr> shape;
  int position = 0;  // among the parameters or the results; for scratch, a slot that others use in turn
};

// Why a local is where it is.
struct Local {
  std::string name;
  tensor::TensorId tensor = 0;
  double reads_per_cell = 0;  // at typical sizes
  bool is_stored = false;
  std::string reason;
};

struct Plan {
  tensor::Function function;  // for its interface, tensors and sites; its body has become the steps
  std::vector<Local> locals;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<int> buffer_of;  // by tensor; -1 for one that is never in memory
};

struct Options {
  bool fewest_kernels = false;  // recompute all that can be, to keep a promise of `@max_kernels`
};

// Takes optimized Tensor IR.
Plan make_plan(const tensor::Function& function, const Options& options);

}  // namespace tdslc::plan
