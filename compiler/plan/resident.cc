#include "compiler/plan/resident.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

namespace tdslc::plan {

using namespace tensor;

namespace {

constexpr size_t kMostStages = 8;
constexpr int64_t kLongestWholeAxis = 16;
constexpr int64_t kFarthestClamp = 32;
constexpr int64_t kSmallestSlice = 64;  // cells
constexpr double kMostOverlap = 1.7;    // a stage's points in all tiles, over its own

using Kernels = std::span<const Kernel* const>;
using Span = Resident::Span;

bool is_short(const Axis& axis) {
  return axis.extent.constant().value_or(kLongestWholeAxis + 1) <= kLongestWholeAxis;
}

int64_t product(const std::vector<int64_t>& sides) {
  return std::accumulate(sides.begin(), sides.end(), int64_t{1}, std::multiplies());
}

bool is_pointwise(const Kernel& kernel) {
  return kernel.family == Family::Map && kernel.inner.empty() &&
         std::ranges::none_of(kernel.axes, [](const Axis& axis) { return axis.extent == 0; });
}

// Whether each point writes the cell that its own indices name, and may be computed again.
bool is_plain(const Function& function, const Kernel& kernel, const Output& output) {
  const auto is_own = [&](Value subscript) {
    return subscript.is(0) ||
           std::ranges::count(kernel.axes, subscript.as_index().value_or(0), &Axis::index) > 0;
  };
  return !output.base && output.condition.is(1) &&
         function.tensors[output.tensor].storage != Storage::Stored &&
         std::ranges::all_of(output.subscripts, is_own);
}

// How far a subscript strays from an axis's index, such as `i + 1` or `clamp(i - 2, 0, N - 1)`.
std::optional<Span> reach_of(sym::Expr subscript, const Axis& axis, sym::Facts facts) {
  const sym::Expr distance = subscript - axis.index;
  if (const auto constant = distance.constant()) return Span{.before = -*constant, .after = *constant};
  facts.assume_range(axis.index, 0, axis.extent);
  const auto bound_of = [&](sym::Expr expr) -> std::optional<int64_t> {
    if (!facts.proves_at_most(expr, kFarthestClamp)) return std::nullopt;
    return *std::ranges::partition_point(std::views::iota(-kFarthestClamp, kFarthestClamp + 1),
                                         [&](int64_t bound) { return !facts.proves_at_most(expr, bound); });
  };
  const auto before = bound_of(-distance);
  const auto after = before ? bound_of(distance) : std::nullopt;
  return after ? std::optional(Span{.before = *before, .after = *after}) : std::nullopt;
}

class Finder {
 public:
  Finder(const Plan& plan, const ResidentLimits& limits)
      : plan_(plan), limits_(limits), facts_(plan.function.entry_facts()) {
    survey(plan.steps);
  }

  std::vector<Resident> find() const {
    std::vector<Resident> found;
    for (const Kernels run : runs_) {
      for (size_t first = 0; first < run.size(); ++first) {
        const size_t fewest = limits_.slides && has_borders(*run[first]) ? 1 : 2;
        for (size_t count = std::min(kMostStages, run.size() - first); count >= fewest; --count) {
          auto resident = as_resident(run.subspan(first, count));
          if (!resident) continue;
          found.push_back(std::move(*resident));
          first += count - 1;
          break;
        }
      }
    }
    return found;
  }

  // Whether nothing but the stages needs the tensor.
  bool is_private(TensorId tensor, const Resident& resident) const {
    const int buffer = plan_.buffer_of[tensor];
    const auto is_stage = [&](const Kernel* reader) {
      return std::ranges::count(resident.stages, reader, &Resident::Stage::kernel) > 0;
    };
    return plan_.buffers[buffer].kind == Buffer::Kind::Scratch && !of_loops_.contains(buffer) &&
           std::ranges::count(plan_.buffer_of, buffer) == 1 && readers_.contains(tensor) &&
           std::ranges::all_of(readers_.at(tensor), is_stage);
  }

 private:
  void survey(const std::vector<Step>& steps) {
    std::vector<const Kernel*> run;
    for (const Step& step : steps) {
      const auto* kernel = std::get_if<Kernel>(&step);
      if (kernel != nullptr) {
        for (const Value read : reads_[kernel] = reads_of(*kernel)) readers_[read.id()].insert(kernel);
      } else if (const auto* loop = std::get_if<Loop>(&step)) {
        if (loop->flag) of_loops_.insert(plan_.buffer_of[*loop->flag]);
        survey(loop->body);
      } else {
        const Swap swap = std::get<Swap>(step);
        of_loops_.insert({swap.first, swap.second});
        swaps_.push_back(swap);
      }
      kernel != nullptr&& is_pointwise(*kernel) ? run.push_back(kernel)
                                                : runs_.push_back(std::exchange(run, {}));
    }
    runs_.push_back(run);
  }

  // Whether it is a stencil that pads or clamps the ends of its rows. Even alone, it gains by having their
  // interiors apart.
  bool has_borders(const Kernel& kernel) const {
    if (kernel.axes.empty() || is_short(kernel.axes.back())) return false;
    const Axis& along = kernel.axes.back();
    std::map<TensorId, int> counts;
    for (const Value read : reads_.at(&kernel)) {
      const auto last = read.subscripts().empty() ? std::nullopt : read.subscripts().back().as_index();
      if (!last || !last->uses(along.index) || read.guard().has_reads()) continue;
      const bool is_bordered = read.guard().uses(along.index) || !sym::linear_in(*last, along.index);
      if (is_bordered && reach_of(*last, along, facts_) && ++counts[read.id()] > 1) return true;
    }
    return false;
  }

  std::optional<Resident> as_resident(Kernels kernels) const {
    Resident resident;
    for (const Kernel* kernel : kernels)
      resident.stages.push_back({kernel, std::vector<Span>(kernel->axes.size())});
    Resident::Stage& last = resident.stages.back();
    for (size_t axis = 0; axis < last.spans.size(); ++axis) {
      if (!is_short(last.kernel->axes[axis])) last.spans[axis].follows = axis;
    }
    if (followed_by(last).empty()) return std::nullopt;
    for (size_t stage = kernels.size() - 1; stage-- > 0;) {
      if (!infer_spans(resident, stage)) return std::nullopt;
    }
    return !has_hazard(resident) && choose_tile(resident) ? std::optional(resident) : std::nullopt;
  }

  static std::multiset<size_t> followed_by(const Resident::Stage& stage) {
    std::multiset<size_t> axes;
    for (const Span& span : stage.spans) {
      if (span.follows) axes.insert(*span.follows);
    }
    return axes;
  }

  // Widens a producer's spans to what one read of its output needs.
  bool cover(Resident::Stage& producer, const Output& output, const Resident::Stage& reader,
             Value read) const {
    for (size_t place = 0; place < output.subscripts.size(); ++place) {
      const auto subscript = read[place].as_index();
      if (!subscript) return false;
      const std::vector<Axis>& axes = producer.kernel->axes;
      const auto axis = std::ranges::find(axes, output.subscripts[place].index(), &Axis::index);
      if (axis == axes.end() || is_short(*axis)) continue;
      if (read[place].free_indices().size() != 1) return false;
      const auto from = std::ranges::find(reader.kernel->axes, read[place].free_indices()[0], &Axis::index);
      const auto reach =
          from == reader.kernel->axes.end() ? std::nullopt : reach_of(*subscript, *from, facts_);
      if (!reach) return false;
      Span needed = reader.spans[from - reader.kernel->axes.begin()];
      needed.before += reach->before;
      needed.after += reach->after;
      Span& span = producer.spans[axis - axes.begin()];
      if (!span.follows) span = needed;
      if (!needed.follows || span.follows != needed.follows) return false;
      span = {span.follows, std::max(span.before, needed.before), std::max(span.after, needed.after)};
    }
    return true;
  }

  bool infer_spans(Resident& resident, size_t number) const {
    Resident::Stage& stage = resident.stages[number];
    bool escapes = false;
    for (const Output& output : stage.kernel->outputs) {
      if (!is_plain(plan_.function, *stage.kernel, output)) return false;
      escapes = escapes || !is_private(output.tensor, resident);
      for (const Resident::Stage& reader : std::span(resident.stages).subspan(number + 1)) {
        for (const Value read : reads_.at(reader.kernel)) {
          if (read.id() != output.tensor) continue;
          if (!cover(stage, output, reader, read)) return false;
          resident.on_chip.insert(output.tensor);
        }
      }
    }
    // What also goes to memory must have each of its cells in just one tile.
    const Resident::Stage& last = resident.stages.back();
    for (size_t axis = 0; axis < stage.spans.size(); ++axis) {
      const Span& span = stage.spans[axis];
      const Axis& own = stage.kernel->axes[axis];
      if (!span.follows && !is_short(own)) return false;
      if (span.follows && escapes &&
          (span.before != 0 || span.after != 0 || own.extent != last.kernel->axes[*span.follows].extent))
        return false;
    }
    return followed_by(stage) == followed_by(last);
  }

  bool may_overlap(int a, int b) const {
    const auto slots_of = [&](int buffer) {
      std::set<int> slots = {plan_.buffers[buffer].position};
      for (const Swap& swap : swaps_) {
        if (swap.first == buffer || swap.second == buffer)
          slots.insert({plan_.buffers[swap.first].position, plan_.buffers[swap.second].position});
      }
      return slots;
    };
    const auto is_partner = [&](const Swap& swap) {
      return std::minmax(swap.first, swap.second) == std::minmax(a, b);
    };
    if (a == b) return true;
    if (plan_.buffers[a].kind != Buffer::Kind::Scratch || plan_.buffers[b].kind != Buffer::Kind::Scratch ||
        std::ranges::any_of(swaps_, is_partner)) {
      return false;
    }
    return std::ranges::any_of(slots_of(a), [&](int slot) { return slots_of(b).contains(slot); });
  }

  // Buffers were assigned for kernels that run one after another, and tiles do not wait for each other.
  bool has_hazard(const Resident& resident) const {
    std::vector<std::pair<const Kernel*, int>> written;
    std::vector<std::pair<const Kernel*, int>> touched;
    for (const auto& [kernel, spans] : resident.stages) {
      for (const Output& output : kernel->outputs) {
        if (!is_private(output.tensor, resident))
          written.emplace_back(kernel, plan_.buffer_of[output.tensor]);
      }
      for (const Value read : reads_.at(kernel)) {
        if (!resident.on_chip.contains(read.id())) touched.emplace_back(kernel, plan_.buffer_of[read.id()]);
      }
    }
    touched.insert(touched.end(), written.begin(), written.end());
    return std::ranges::any_of(written, [&](const auto& write) {
      return std::ranges::any_of(touched, [&](const auto& touch) {
        return touch.first != write.first && touch.second >= 0 && may_overlap(touch.second, write.second);
      });
    });
  }

  static int64_t bytes_on_chip(const Resident& resident) {
    int64_t bytes = 0;
    for (const Resident::Stage& stage : resident.stages) {
      for (const Output& output : stage.kernel->outputs) {
        if (resident.on_chip.contains(output.tensor))
          bytes += (product(resident.held_of(stage)) * bytes_of(output.value.type()) + 15) / 16 * 16;
      }
    }
    return bytes;
  }

  static double overlap(const Resident& resident) {
    double most = 1;
    for (const Resident::Stage& stage : resident.stages) {
      double ratio = 1;
      for (const Span& span : stage.spans) {
        if (span.follows)
          ratio *= 1 + static_cast<double>(span.before + span.after) /
                           static_cast<double>(resident.tile[*span.follows]);
      }
      most = std::max(most, ratio);
    }
    return most;
  }

  // The outermost long axis along which tiles overlap, or else the outermost; but not the one of vectors.
  static std::optional<size_t> sliding_axis(const Resident& resident) {
    std::multiset<size_t> axes = followed_by(resident.stages.back());
    if (product(resident.tile) < kSmallestSlice) axes.erase(*axes.rbegin());
    for (const size_t axis : axes) {
      for (const Resident::Stage& stage : resident.stages) {
        const Span& span = *std::ranges::find(stage.spans, axis, &Span::follows);
        if (span.before + span.after > 0) return axis;
      }
    }
    return axes.empty() ? std::nullopt : std::optional(*axes.begin());
  }

  // Doubles the last long axis until rows are a line, and then whichever axis leaves the least overlap.
  bool choose_tile(Resident& resident) const {
    const std::vector<Axis>& axes = resident.stages.back().kernel->axes;
    const std::multiset<size_t> tiled = followed_by(resident.stages.back());
    std::vector<int64_t>& tile = resident.tile;
    for (const Axis& axis : axes) tile.push_back(is_short(axis) ? *axis.extent.constant() : 1);
    if (limits_.slides) resident.sliding = sliding_axis(resident);
    while (2 * product(tile) <= limits_.cells) {
      const size_t innermost = *tiled.rbegin();
      const bool needs_line =
          product({tile.begin() + static_cast<ptrdiff_t>(innermost), tile.end()}) < limits_.line;
      std::optional<std::pair<double, size_t>> best;
      for (const size_t axis : tiled) {
        tile[axis] *= 2;
        const double cost = needs_line && axis == innermost ? 0 : overlap(resident);
        if (bytes_on_chip(resident) <= limits_.bytes && (!best || cost <= best->first) &&
            tile[axis] / 2 < axes[axis].extent.constant().value_or(tile[axis])) {
          best = {cost, axis};
        }
        tile[axis] /= 2;
      }
      if (!best) break;
      tile[best->second] *= 2;
    }
    sym::Expr tiles = 1;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      tiles = tiles * sym::ceildiv(axes[axis].extent, tile[axis]);
    return bytes_on_chip(resident) <= limits_.bytes && overlap(resident) <= kMostOverlap &&
           tiles.constant().value_or(limits_.fewest_tiles) >= limits_.fewest_tiles;
  }

  const Plan& plan_;
  ResidentLimits limits_;
  sym::Facts facts_;
  std::vector<std::vector<const Kernel*>> runs_;  // of pointwise kernels
  std::map<const Kernel*, std::vector<Value>> reads_;
  std::map<TensorId, std::set<const Kernel*>> readers_;
  std::set<int> of_loops_;  // buffers that the host swaps or tests
  std::vector<Swap> swaps_;
};

}  // namespace

std::vector<int64_t> Resident::sides_of(const Stage& stage) const {
  std::vector<int64_t> sides;
  for (size_t axis = 0; axis < stage.spans.size(); ++axis) {
    const Span& span = stage.spans[axis];
    sides.push_back(span.follows ? tile[*span.follows] + span.before + span.after
                                 : *stage.kernel->axes[axis].extent.constant());
  }
  return sides;
}

std::vector<int64_t> Resident::held_of(const Stage& stage) const {
  std::vector<int64_t> sides = sides_of(stage);
  for (size_t axis = 0; axis < sides.size(); ++axis) {
    if (sliding && stage.spans[axis].follows == sliding) sides[axis] -= tile[*sliding] - 1;
  }
  return sides;
}

std::vector<Resident> make_residents(Plan& plan, const ResidentLimits& limits) {
  const Finder finder(plan, limits);
  std::vector<Resident> residents = finder.find();
  for (const Resident& resident : residents) {
    for (const TensorId tensor : resident.on_chip) {
      if (!finder.is_private(tensor, resident)) continue;
      plan.buffers[std::exchange(plan.buffer_of[tensor], -1)].shape = {0};
      for (Local& local : plan.locals) {
        if (local.tensor == tensor)
          std::tie(local.is_stored, local.reason) = std::pair(false, "its tiles stay on chip");
      }
    }
  }
  return residents;
}

}  // namespace tdslc::plan
