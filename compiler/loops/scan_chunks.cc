// Scans with an associative step. A run of steps is itself one step, so a warp scans neighbouring steps
// together, and a few long lanes are cut into chunks: their totals, a scan of those, and then each chunk
// again.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "compiler/loops/scan.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

// A step takes the state h to `keeps ? op(gain * h, term) : term`. Only a sum has a gain other than 1.
enum Part : uint8_t { kKeeps, kGain, kTerm };
using Step = Values;

class Algebra {
 public:
  Algebra(Op op, Type type) : op_(op), type_(type) {}

  Step identity() const {
    const Reducer::Kind kind = op_ == Op::Max   ? Reducer::Kind::Max
                               : op_ == Op::Min ? Reducer::Kind::Min
                                                : Reducer::Kind::Sum;
    const bool is_logic = op_ == Op::And || op_ == Op::Or || op_ == Op::Xor;
    return {boolean(true), one(),
            is_logic ? integer(type_, op_ == Op::And ? -1 : 0) : builtin_reducer(kind, type_).start[0]};
  }

  Step then(const Step& first, const Step& second) const {
    const Value carried = second[kGain].is(1) ? first[kTerm] : apply(Op::Mul, {second[kGain], first[kTerm]});
    return {both(first[kKeeps], second[kKeeps]),
            second[kGain].is(1) ? first[kGain] : apply(Op::Mul, {first[kGain], second[kGain]}),
            select(second[kKeeps], apply(op_, {carried, second[kTerm]}), second[kTerm])};
  }

  // A value as a step from `previous`, if it is one.
  std::optional<Step> step_of(Value value, Value previous) const {
    const auto is_free = [&](Value node) { return std::ranges::count(reads_in(node), previous) == 0; };
    if (value == previous) return identity();
    if (is_free(value)) return Step{boolean(false), one(), value};
    if (value.op() == Op::Select && is_free(value[0])) {
      const auto yes = step_of(value[1], previous);
      const auto no = step_of(value[2], previous);
      return yes && no ? std::optional(chosen(value[0], *yes, *no)) : std::nullopt;
    }
    if (value.operands().size() != 2 || value[0].type() != type_ || is_free(value[0]) == is_free(value[1]))
      return std::nullopt;
    const size_t side = is_free(value[0]) ? 1 : 0;
    auto step = step_of(value[side], previous);
    const bool is_linear = op_ == Op::Add && (value.op() == Op::Mul || (value.op() == Op::Sub && side == 0));
    if (!step || (value.op() != op_ && !is_linear)) return std::nullopt;
    if (value.op() == Op::Mul) (*step)[kGain] = apply(Op::Mul, {(*step)[kGain], value[1 - side]});
    (*step)[kTerm] = apply(value.op(), {(*step)[kTerm], value[1 - side]});
    return step;
  }

  static Step chosen(Value condition, const Step& yes, const Step& no) {
    return {select(condition, yes[kKeeps], no[kKeeps]), select(condition, yes[kGain], no[kGain]),
            select(condition, yes[kTerm], no[kTerm])};
  }

 private:
  Value one() const { return number(type_, 1); }

  Op op_;
  Type type_;
};

struct Recurrence {
  Algebra algebra;
  Step step;  // in the kernel's indices
};

std::optional<Recurrence> as_recurrence(const plan::Kernel& kernel) {
  constexpr size_t kDeepestStep = 200;
  const Value value = kernel.outputs[0].value;
  if (kernel.steps.size() != 1 || widened(value.type()) != value.type() || is_complex(value.type()) ||
      value.has_reductions() || postorder(value).size() > kDeepestStep) {
    return std::nullopt;
  }
  // Further outputs may follow from this step's state.
  for (const plan::Output& follower : std::span(kernel.outputs).subspan(1)) {
    const auto looks_back = [&](Value read) {
      return classify_scan_read(kernel, read) > plan::ScanRead::ThisStep;
    };
    if (follower.value.has_reductions() || follower.subscripts != kernel.outputs[0].subscripts ||
        std::ranges::any_of(reads_in(follower.value), looks_back))
      return std::nullopt;
  }
  Values own = reads_in(value);
  std::erase_if(own, [&](Value read) { return classify_scan_read(kernel, read) == plan::ScanRead::Input; });
  if (own.size() != 1 || own[0].id() != kernel.outputs[0].tensor ||
      classify_scan_read(kernel, own[0]) != plan::ScanRead::PreviousStep)
    return std::nullopt;
  for (const Op op : {Op::Add, Op::Max, Op::Min, Op::And, Op::Or, Op::Xor}) {
    const bool is_logic = op >= Op::And;
    if (is_logic ? is_float(value.type()) : value.type() == Type::Bool) continue;
    const Algebra algebra(op, value.type());
    auto step = algebra.step_of(value, own[0]);
    if (!step) continue;
    // Before the first step the state is the identity, which that step may as well keep.
    const Scan::Axis& axis = kernel.steps[0];
    sym::Facts later;
    later.assume_range(axis.index, axis.reverse ? 0 : 1, axis.reverse ? axis.extent - 1 : axis.extent);
    if (decide(later, (*step)[kKeeps]) == true) (*step)[kKeeps] = boolean(true);
    return Recurrence{algebra, *step};
  }
  return std::nullopt;
}

// One kernel: a warp or a thread takes one chunk of one lane.
struct Sweep {
  Axes lanes;
  plan::Axis chunk;     // how many there are
  plan::Axis position;  // over all chunks
  sym::Expr chunk_length;
  Step step;   // at a lane and a position
  Step start;  // at a lane and a chunk
  std::function<Outputs(const Step&)> at_each_position, at_the_end;
};

class SweepLowering {
 public:
  SweepLowering(VariantBuilder& variant, const Algebra& algebra, const Sweep& sweep, int64_t group,
                int64_t lanes, const std::string& role)
      : algebra_(algebra), sweep_(sweep), group_(group), lanes_(lanes), builder_(variant, role, lanes) {}

  static int64_t depth_of(const VariantBuilder& variant) { return variant.is_gpu() ? variant.tile(8, 2) : 1; }

  // `runs` is 0 to launch nothing, and 1 otherwise.
  void launch(sym::Expr runs) {
    Axes grid = sweep_.lanes;
    grid.insert(group_ == 1 ? grid.begin() : grid.end(), sweep_.chunk);
    const std::string schedule =
        fmt::format("Scan along {} for each {}; a {} a chunk", describe({sweep_.position}),
                    describe(sweep_.lanes), group_ == 1 ? "thread" : "warp");
    if (!builder_.variant().is_gpu()) {
      builder_.tasks("task", [&](sym::Expr task) { build(point_at(grid, builder_.split(task, grid))); });
      return builder_.launch_cpu(runs * count_points(grid), sweep_.chunk_length * 16, schedule);
    }
    const int64_t in_block = 128 / group_;
    const sym::Expr flat =
        builder_.let("group", builder_.block() * in_block + sym::floordiv(builder_.thread(), group_));
    member_ = builder_.let("member", sym::mod(builder_.thread(), group_));
    builder_.branch(less(flat, count_points(grid)),
                    [&] { build(point_at(grid, builder_.split(flat, grid))); });
    builder_.launch_gpu(runs * sym::ceildiv(count_points(grid), in_block), in_block * group_, schedule);
  }

 private:
  Step evaluated(Step step) {
    for (Value& part : step) part = builder_.evaluate(part);
    return step;
  }

  Step called(Call::Function function, Step step, Value argument) {
    for (Value& part : step) part = part.is_constant() ? part : builder_.call(function, {part, argument});
    return step;
  }

  void build(const Point& chunk) {
    const int64_t depth = depth_of(builder_.variant());
    const sym::Expr begin =
        builder_.let("begin", chunk.coordinates.at(sweep_.chunk.index) * sweep_.chunk_length);
    const sym::Expr end = builder_.let("end", sym::min(begin + sweep_.chunk_length, sweep_.position.extent));
    Values variables;
    for (const Value part : at(chunk, sweep_.start))
      variables.push_back(builder_.declare("carry", part, false));
    const auto carried = [&] {
      Step carry;
      for (const Value variable : variables) carry.push_back(builder_.get(variable));
      for (const Part part : {kKeeps, kGain})
        carry[part] = sweep_.step[part].is(1) ? sweep_.step[part] : carry[part];
      return carry;
    };
    builder_.loop(sweep_.position.index.name(), begin, end, group_ * lanes_ * depth, [&](sym::Expr first) {
      Layout layout(depth, chunk);
      for (int64_t k = 0; k < depth; ++k) {
        const sym::Expr position = first + (k * group_ + member_) * lanes_;
        layout[k].coordinates[sweep_.position.index] = position + builder_.lane();
        if (group_ * depth > 1) layout[k].is_inside = less(position, end);
        builder_.prefetch(at(layout[k], sweep_.step));
      }
      Step carry = carried();
      for (const Point& point : layout) carry = scan_point(point, carry);
      for (size_t k = 0; k < carry.size(); ++k) builder_.assign(variables[k], carry[k]);
    });
    if (sweep_.at_the_end)
      builder_.branch(equal(member_, 0), [&] { store(builder_, at(chunk, sweep_.at_the_end(carried()))); });
  }

  // Scans one vector from each thread of the group, and gives the carry past them all.
  Step scan_point(const Point& point, const Step& carry) {
    const Step vector =
        evaluated(Algebra::chosen(point.is_inside, at(point, sweep_.step), algebra_.identity()));
    std::vector<Step> prefixes;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      const Step step = called(Call::Function::Lane, vector, index(lane));
      prefixes.push_back(lane == 0 ? step : evaluated(algebra_.then(prefixes.back(), step)));
    }
    Step through = prefixes.back();
    Step before = carry;
    for (int64_t distance = 1; distance < group_; distance *= 2) {
      const Step earlier = called(Call::Function::ShuffleUp, through, index(distance));
      through =
          evaluated(Algebra::chosen(at_most(distance, member_), algebra_.then(earlier, through), through));
    }
    if (group_ > 1) {
      before =
          Algebra::chosen(less(0, member_),
                          algebra_.then(carry, called(Call::Function::ShuffleUp, through, index(1))), carry);
      through =
          called(Call::Function::ShuffleXor, through, apply(Op::Xor, {index(member_), index(kWarp - 1)}));
    }
    if (sweep_.at_each_position) {
      for (Step& prefix : prefixes) prefix = algebra_.then(before, prefix);
      store(builder_, at(point, sweep_.at_each_position(as_vector(prefixes))));
    }
    return evaluated(algebra_.then(carry, through));
  }

  // Only the terms: no sweep with vectors stores the rest.
  Step as_vector(const std::vector<Step>& steps) {
    Step vector = evaluated(steps[0]);
    if (lanes_ == 1) return vector;
    if (!lanes_memory_)
      lanes_memory_ = builder_.allocate(Memory::Space::Private, "lanes", vector[kTerm].type(), lanes_);
    for (int64_t lane = 0; lane < lanes_; ++lane)
      builder_.store(builder_.access(*lanes_memory_, lane), steps[lane][kTerm]);
    vector[kTerm] = builder_.load(builder_.access(*lanes_memory_, builder_.lane()));
    return vector;
  }

  const Algebra& algebra_;
  const Sweep& sweep_;
  int64_t group_, lanes_;
  Builder builder_;
  sym::Expr member_;
  std::optional<int> lanes_memory_;
};

// A step in memory, for each lane and chunk.
class StepTable {
 public:
  StepTable(VariantBuilder& variant, const std::string& name, const Step& like, const Axes& lanes,
            sym::Expr chunks)
      : like_(like) {
    std::vector<sym::Expr> shape;
    for (const plan::Axis& axis : lanes) {
      shape.push_back(axis.extent);
      lane_.push_back(index(axis.index));
    }
    shape.push_back(chunks);
    for (const Value part : like)
      tensors_.push_back(
          part.is(1) && tensors_.size() != kTerm ? -1 : variant.temporary(name, part.type(), shape));
  }

  Step read_at(sym::Expr chunk, Value guard = boolean(true)) const {
    Step step = like_;
    for (size_t k = 0; k < step.size(); ++k)
      step[k] = tensors_[k] < 0 ? like_[k] : read(tensors_[k], like_[k].type(), cell(chunk), guard);
    return step;
  }

  std::function<Outputs(const Step&)> writer_at(sym::Expr chunk) const {
    return [this, chunk](const Step& step) {
      Outputs outputs;
      for (size_t k = 0; k < step.size(); ++k) {
        if (tensors_[k] >= 0) outputs.push_back({tensors_[k], cell(chunk), step[k]});
      }
      return outputs;
    };
  }

 private:
  Values cell(sym::Expr chunk) const {
    Values subscripts = lane_;
    subscripts.push_back(index(chunk));
    return subscripts;
  }

  Step like_;
  Values lane_;
  std::vector<TensorId> tensors_;
};

// The outputs that are stored, given the first one's value.
Outputs outputs_from(Value state, const Outputs& outputs) {
  std::map<TensorId, Value> known;
  const auto inline_known = [&](Value node) {
    return node.op() == Op::Read && known.contains(node.id()) ? known.at(node.id()) : node;
  };
  Outputs stored;
  for (plan::Output output : outputs) {
    output.value = known.empty() ? state : rewrite(output.value, inline_known, &Value::has_reads);
    known[output.tensor] = output.value;
    if (output.is_stored) stored.push_back(output);
  }
  return stored;
}

// NaN marks a lane that must be run step by step. A product of gains above 1 can overflow where the state
// does not, and one of small gains can underflow to 0, which turns an infinite state into NaN.
Value marked_gain(const Step& step) {
  const Type type = step[kGain].type();
  // No count of terms up to this size adds up to infinity.
  const double largest_term = type == Type::F32 ? 0x1p63 : 0x1p959;
  const auto exceeds = [&](Part part, double limit) {
    return apply(Op::Less, {number(type, limit), apply(Op::Abs, {step[part]})});
  };
  return select(either(exceeds(kGain, 1), exceeds(kTerm, largest_term)),
                number(type, std::numeric_limits<double>::quiet_NaN()), step[kGain]);
}

void launch_chunks(VariantBuilder& variant, const plan::Kernel& kernel, Recurrence recurrence,
                   bool uses_warps) {
  const Scan::Axis& axis = kernel.steps[0];
  const sym::Expr lanes = count_points(kernel.axes);
  const sym::Expr processors = variant.program().processors;
  variant.assume_at_most(uses_warps         ? variant.tile(64, 8)
                         : variant.is_gpu() ? variant.tile(1024, 16)
                                            : variant.tile(65536, 16),
                         axis.extent);
  if (!uses_warps)
    variant.assume_at_most(variant.is_gpu() ? lanes : lanes * variant.tile(4, 1),
                           variant.is_gpu() ? 8192 : processors);

  Step& step = recurrence.step;
  const bool may_overflow = is_float(step[kGain].type()) && !step[kGain].is(1);
  if (may_overflow) step[kGain] = marked_gain(step);
  const Point in_order{{{axis.index, axis.reverse ? axis.extent - 1 - axis.index : axis.index}}};
  const Outputs outputs = at(in_order, kernel.outputs);
  Sweep sweep{.lanes = kernel.axes,
              .position = {axis.index, axis.extent},
              .step = at(in_order, step),
              .start = recurrence.algebra.identity()};

  const int64_t group = uses_warps ? kWarp : 1;
  const int64_t width =
      uses_warps && !axis.reverse
          ? choose_gpu_lanes(variant, touches_of(variant, step, outputs_from(step[kTerm], outputs)),
                             {sweep.position}, sweep.position)
          : 1;
  const int64_t unit = group * width * SweepLowering::depth_of(variant) * variant.tile(4, 1);
  const sym::Expr wanted = sym::max(
      sym::floordiv(
          processors * (variant.is_gpu()
                            ? variant.tile(variant.tuned("chunk_threads", 512, {256, 1024, 2048}), 64) / group
                            : 2),
          lanes),
      1);
  sweep.chunk_length = variant.define("chunk_length", sym::ceildiv(axis.extent, wanted * unit) * unit);
  sweep.chunk = {sym::Expr::new_index("chunk"),
                 variant.define("chunks", sym::ceildiv(axis.extent, sweep.chunk_length))};
  const sym::Expr needs_totals = may_overflow ? 1 : sym::min(sweep.chunk.extent - 1, 1);

  const StepTable totals(variant, "total", step, kernel.axes, sweep.chunk.extent);
  const StepTable prefixes(variant, "prefix", step, kernel.axes, sweep.chunk.extent);
  sweep.at_the_end = totals.writer_at(sweep.chunk.index);
  SweepLowering(variant, recurrence.algebra, sweep, group, width, "totals").launch(needs_totals);

  const Sweep of_totals{.lanes = kernel.axes,
                        .chunk = {sym::Expr::new_index("all"), 1},
                        .position = sweep.chunk,
                        .chunk_length = sweep.chunk.extent,
                        .step = totals.read_at(sweep.chunk.index),
                        .start = recurrence.algebra.identity(),
                        .at_each_position = prefixes.writer_at(sweep.chunk.index)};
  SweepLowering(variant, recurrence.algebra, of_totals, variant.is_cuda() ? kWarp : 1, 1, "prefixes")
      .launch(needs_totals);

  const Value follows = less(0, sweep.chunk.index);
  sweep.start = Algebra::chosen(follows, prefixes.read_at(sweep.chunk.index - 1, follows),
                                recurrence.algebra.identity());
  sweep.at_the_end = {};
  sweep.at_each_position = [&](const Step& prefix) { return outputs_from(prefix[kTerm], outputs); };
  SweepLowering(variant, recurrence.algebra, sweep, group, width, "chunks").launch(1);
  if (may_overflow)
    launch_serial_scan(variant, kernel, "again",
                       apply(Op::IsNan, {prefixes.read_at(sweep.chunk.extent - 1)[kGain]}));
}

}  // namespace

void lower_chunked_scan(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  const auto recurrence = as_recurrence(kernel);
  if (!recurrence) return;
  const bool uses_warps =
      choice.is_cuda() && kernel.outputs[0].subscripts.back() == index(kernel.steps[0].index);
  const auto build = [&](VariantBuilder& variant) {
    launch_chunks(variant, kernel, *recurrence, uses_warps);
  };
  if (uses_warps) choice.add(ChoiceBuilder::Strides::Contiguous, build);
  choice.add(ChoiceBuilder::Strides::Any, build);
}

}  // namespace tdslc::loops
