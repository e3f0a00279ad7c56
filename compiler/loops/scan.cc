// Scans whose steps run in order. The lanes are parallel, and the previous step stays close at hand: in a
// GPU thread's registers, or in a strip in the CPU's cache.
#include "compiler/loops/scan.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/stream_cpu.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using plan::ScanRead;

namespace {

class SerialScan {
 public:
  SerialScan(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role, Value condition)
      : kernel_(kernel),
        condition_(condition),

        builder_(variant, role, has_vectors(variant) ? variant.program().cpu_lanes : 1) {
    for (const plan::Output& output : kernel.outputs) initial_.push_back(number(output.value.type(), 0));
    for (const Value read : plan::reads_of(kernel)) {
      const ScanRead kind = classify_scan_read(kernel, read);
      reads_history_ |= kind == ScanRead::EarlierStep;
      if (kind == ScanRead::ThisStep || kind == ScanRead::PreviousStep) own_reads_.emplace_back(read, kind);
    }
  }

  void launch_gpu() {
    const int64_t threads =
        builder_.variant().tile(builder_.variant().tuned("scan_threads", 128, {32, 64, 256}), 32);
    const sym::Expr count = builder_.variant().define("lanes", count_points(kernel_.axes));
    const sym::Expr flat = builder_.let("flat", builder_.block() * threads + builder_.thread());
    const int64_t depth =
        is_large(values_of(kernel_.outputs)) ? 1 : builder_.variant().tile(steps_in_flight(), 3);
    builder_.branch(less(flat, count),
                    [&] { run_lane(point_at(kernel_.axes, builder_.split(flat, kernel_.axes)), depth); });
    builder_.launch_gpu(sym::ceildiv(count, threads), threads,
                        describe(fmt::format("a thread a lane, which loads {} steps ahead", depth)));
  }

  void launch_cpu() {
    const int64_t cost = cost_of_point(values_of(kernel_.outputs));
    sym::Expr steps = 1;
    for (const Scan::Axis& axis : kernel_.steps) steps = steps * axis.extent;
    if (builder_.lanes() == 1) {
      builder_.tasks("task", [&](sym::Expr task) {
        run_lane(point_at(kernel_.axes, builder_.split(task, kernel_.axes)), 1);
      });
      return builder_.launch_cpu(count_points(kernel_.axes), steps * cost * 4,
                                 describe("one lane after another"));
    }
    VariantBuilder& variant = builder_.variant();
    const int64_t widest = variant.tile(variant.tuned("scan_strip", 4096, {256, 1024}), 32);
    const plan::Axis& last = kernel_.axes.back();
    // Strips are as wide as leaves each thread two.
    const sym::Expr wanted =
        sym::ceildiv(2 * variant.program().processors, sym::max(count_points(without_last(kernel_.axes)), 1));
    const int64_t unit = variant.tile(256, 16);
    const sym::Expr strip = variant.define(
        "strip_width",
        sym::min(widest, unit * sym::max(sym::ceildiv(last.extent, unit * sym::max(wanted, 1)), 1)));
    Axes grid = kernel_.axes;
    grid.back() = {sym::Expr::new_index("strip"), sym::ceildiv(last.extent, strip)};
    builder_.tasks("task", [&](sym::Expr task) {
      std::vector<sym::Expr> coordinates = builder_.split(task, grid);
      coordinates.back() = coordinates.back() * strip;
      run_strip(point_at(kernel_.axes, coordinates), strip, widest,
                should_stream(builder_.variant(), {}, stored_outputs(), count_points(kernel_.axes) * steps));
    });
    builder_.launch_cpu(count_points(grid), steps * cost * sym::min(strip, last.extent),
                        describe("vectors along " + last.index.name()));
  }

 private:
  bool has_vectors(VariantBuilder& variant) const {
    if (variant.is_gpu() || kernel_.axes.empty() || !condition_.is(1)) return false;
    const plan::Axis& last = kernel_.axes.back();
    return kernel_.outputs[0].subscripts.back() == index(last.index) &&
           last.extent.constant().value_or(4) >= 4 && can_vectorize(values_of(kernel_.outputs), last.index);
  }

  std::string describe(const std::string& how) const {
    Axes steps;
    for (const Scan::Axis& axis : kernel_.steps) steps.push_back({axis.index, axis.extent});
    return fmt::format("Scan along {} for each {}; {}", loops::describe(steps), loops::describe(kernel_.axes),
                       how);
  }

  Outputs stored_outputs() const {
    Outputs outputs = kernel_.outputs;
    std::erase_if(outputs, [](const plan::Output& output) { return !output.is_stored; });
    return outputs;
  }

  // The reads that depend on no step's result, and so can be issued early.
  Values early_reads() const {
    Values reads = direct_reads(values_of(kernel_.outputs));
    std::erase_if(reads, [&](Value node) {
      return std::ranges::any_of(
          reads_in(node), [&](Value read) { return classify_scan_read(kernel_, read) != ScanRead::Input; });
    });
    return reads;
  }

  int64_t steps_in_flight() const {
    const int64_t bytes_in_flight = builder_.variant().tuned("scan_bytes", 128, {64, 256});
    int64_t bytes = 4;
    for (const Value read : early_reads())
      bytes += read.uses(kernel_.steps.back().index) ? std::max(4, bytes_of(read.type())) : 0;
    return bytes == 4 ? 1 : std::clamp<int64_t>(bytes_in_flight / (bytes - 4), 1, 32);
  }

  static Point at_step(Point point, const Scan::Axis& axis, sym::Expr round) {
    point.coordinates[axis.index] = axis.reverse ? axis.extent - 1 - round : round;
    return point;
  }

  // Calls the body for each step of all axes but the innermost.
  void for_each_outer_step(const Point& point, size_t level, const std::function<void(const Point&)>& body) {
    if (level + 1 == kernel_.steps.size()) return body(point);
    const Scan::Axis& axis = kernel_.steps[level];
    builder_.loop(axis.index.name(), 0, axis.extent, 1, [&](sym::Expr round) {
      for_each_outer_step(at_step(point, axis, round), level + 1, body);
    });
  }

  // Evaluates and stores one step, and gives its states.
  Values step(const Point& point, const Values& previous, Value streams) {
    Values current = previous;
    for (size_t k = 0; k < kernel_.outputs.size(); ++k) {
      std::unordered_map<Value, Value> own;
      for (const auto& [read, kind] : own_reads_) {
        const auto place =
            std::ranges::find(kernel_.outputs, read.id(), &plan::Output::tensor) - kernel_.outputs.begin();
        own[read] = (kind == ScanRead::ThisStep ? current : previous)[place];
      }
      plan::Output output = at(point, replace(kernel_.outputs[k], own));
      current[k] = output.value = builder_.evaluate(output.value);
      if (output.is_stored)
        store(builder_, {output},
              reads_history_ || k + 1 < kernel_.outputs.size() ? boolean(false) : streams);
    }
    return current;
  }

  void run_lane(const Point& lane, int64_t depth) {
    builder_.branch(at(lane, condition_), [&] {
      for (size_t k = 0; k < initial_.size(); ++k)
        states_.push_back(builder_.declare(name_of_output(k), initial_[k], false));
      const Scan::Axis& axis = kernel_.steps.back();
      for_each_outer_step(lane, 0, [&](const Point& outer) {
        const sym::Expr rest =
            depth == 1 ? 0 : builder_.let("rest", axis.extent - sym::mod(axis.extent, depth));
        builder_.branch(less(0, rest), [&] { run_ahead(outer, rest, depth); });
        builder_.loop(axis.index.name(), rest, axis.extent, 1,
                      [&](sym::Expr round) { run_steps(outer, round, 1); });
      });
    });
  }

  void run_steps(const Point& outer, sym::Expr first, int64_t count) {
    Values states;
    for (const Value variable : states_) states.push_back(builder_.get(variable));
    for (int64_t k = 0; k < count; ++k)
      states = step(at_step(outer, kernel_.steps.back(), first + k), states, boolean(false));
    for (size_t k = 0; k < states.size(); ++k) builder_.assign(states_[k], states[k]);
  }

  // While it takes `depth` steps, the loads of the next `depth` are in flight.
  void run_ahead(const Point& outer, sym::Expr end, int64_t depth) {
    const auto reads_from = [&](sym::Expr first) {
      Values reads;
      for (int64_t k = 0; k < depth; ++k)
        std::ranges::copy(at(at_step(outer, kernel_.steps.back(), first + k), early_reads()),
                          std::back_inserter(reads));
      return reads;
    };
    Values ahead = reads_from(0);
    for (Value& read : ahead) read = builder_.declare("ahead", read, false);
    builder_.loop(kernel_.steps.back().index.name(), 0, end, depth, [&](sym::Expr first) {
      const Values reads = reads_from(first);
      for (size_t k = 0; k < reads.size(); ++k) {
        if (reads[k].op() == Op::Read) builder_.remember(reads[k], builder_.get(ahead[k]));
      }
      const Values next = reads_from(builder_.let("next", sym::min(first + depth, end - depth)));
      for (size_t k = 0; k < next.size(); ++k) builder_.assign(ahead[k], next[k]);
      run_steps(outer, first, depth);
    });
  }

  void run_strip(const Point& corner, sym::Expr strip, int64_t widest, Value streams) {
    const plan::Axis& last = kernel_.axes.back();
    const sym::Expr left = corner.coordinates.at(last.index);
    const sym::Expr width = builder_.let("width", sym::min(strip, last.extent - left));
    std::vector<int> memories;
    for (size_t k = 0; k < initial_.size(); ++k) {
      memories.push_back(builder_.allocate(Memory::Space::Private, name_of_output(k) + "_before",
                                           initial_[k].type(), widest));
    }
    const auto for_each_state = [&](Point point, bool peels,
                                    const std::function<Values(const Point&, sym::Expr)>& next) {
      for_each_vector(builder_, last.index.name(), 0, width, peels, [&](sym::Expr column) {
        point.coordinates[last.index] = left + column;
        const Values states = next(point, column);
        for (size_t k = 0; k < states.size(); ++k)
          builder_.store(builder_.access(memories[k], column), states[k]);
      });
    };
    for_each_state(corner, false, [&](const Point& point, sym::Expr) { return at(point, initial_); });
    const Scan::Axis& axis = kernel_.steps.back();
    std::vector<Stream> ahead =
        streams_in(builder_.variant(), early_reads(), {{axis.index, axis.extent}, last});
    // A strip that leaves gaps fetches just its next step.
    const Value is_unbroken = axis.reverse ? boolean(false) : at_most(last.extent, strip);
    for (Stream& stream : ahead)
      stream = {stream.tensor, stream.type, stream.offset,
                builder_.evaluate(both(stream.is_long, is_unbroken))};
    for_each_outer_step(corner, 0, [&](const Point& outer) {
      builder_.loop(axis.index.name(), 0, axis.extent, 1, [&](sym::Expr round) {
        for_each_state(at_step(outer, axis, round), builder_.variant().is_contiguous(),
                       [&](const Point& point, sym::Expr column) {
                         fetch(builder_, ahead, at_step(point, axis, round + 1).coordinates);
                         Values previous;
                         for (const int memory : memories)
                           previous.push_back(builder_.load(builder_.access(memory, column)));
                         return step(point, previous, streams);
                       });
      });
    });
  }

  std::string name_of_output(size_t place) const {
    return builder_.variant().program().plan.function.tensors[kernel_.outputs[place].tensor].name;
  }

  const plan::Kernel& kernel_;
  Value condition_;
  Values initial_;  // never used: a guard keeps the first step from reading it
  Builder builder_;
  std::vector<std::pair<Value, ScanRead>> own_reads_;  // of this step and the one before
  Values states_;                                      // the variables of one lane
  bool reads_history_ = false;
};

}  // namespace

void launch_serial_scan(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role,
                        Value condition) {
  SerialScan scan(variant, kernel, role, condition);
  variant.is_gpu() ? scan.launch_gpu() : scan.launch_cpu();
}

void lower_scan(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  lower_chunked_scan(choice, kernel);
  for (const auto strides : {ChoiceBuilder::Strides::Contiguous, ChoiceBuilder::Strides::Any}) {
    choice.add(strides, [&](VariantBuilder& variant) { launch_serial_scan(variant, kernel, ""); });
  }
}

}  // namespace tdslc::loops
