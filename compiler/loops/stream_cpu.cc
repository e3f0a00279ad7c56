#include "compiler/loops/stream_cpu.h"

#include <algorithm>
#include <map>

#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

constexpr int64_t kWidestGap = 16;             // elements between the rows of a stream
constexpr int64_t kLongStreamBytes = 2 << 20;  // for each thread
constexpr int64_t kRowsAhead = 16;             // that data picks
constexpr int64_t kBytesOfPickedRow = 1024;    // hardware takes over from there
constexpr int64_t kBytesWorthFetching = 1 << 19;

sym::Expr cells_of(const VariantBuilder& variant, TensorId tensor) {
  return sym::product(variant.program().plan.function.tensors[tensor].shape);
}

bool has_plain_subscripts(Value read) {
  return std::ranges::all_of(read.subscripts(),
                             [](Value subscript) { return subscript.as_index().has_value(); });
}

bool is_unbroken(const VariantBuilder& variant, const Touch& touch, const Axes& walked) {
  if (walked.size() < 2) return true;
  const std::optional<sym::Expr> pitch = touch.slope(walked[walked.size() - 2].index);
  return pitch && *pitch != 0 &&
         variant.facts().proves_nonnegative(walked.back().extent + kWidestGap - *pitch);
}

// More streams keep memory busy as they are, and more arithmetic gives it time.
bool waits_for_few_streams(const Values& values, const std::vector<Type>& streams) {
  int64_t bytes = 0;
  for (const Type type : streams) bytes += bytes_of(type);
  return streams.size() <= 2 && static_cast<double>(cost_of_point(values)) <= optimize::kCostOfByte * bytes;
}

Values picked_rows(const Values& values, sym::Expr along) {
  Values rows = direct_reads(values);
  std::erase_if(rows, [&](Value node) {
    if (node.id() < 0 || has_plain_subscripts(node)) return true;
    const std::optional<sym::Expr> last = node.subscripts().back().as_index();
    const std::optional<sym::Linear> linear = last ? sym::linear_in(*last, along) : std::nullopt;
    const auto uses_along = [&](Value subscript) { return subscript.uses(along); };
    return !linear || linear->slope != 1 || std::ranges::count_if(node.subscripts(), uses_along) > 1;
  });
  return rows;
}

// The read with the data in its subscripts taken from further on in memory, which may be in the next task.
// It checks nothing, and its guard says whether it is in bounds.
Value further_on(VariantBuilder& variant, Value row, sym::Expr down, const Point& point) {
  std::unordered_map<Value, Value> later;
  for (const Value node : reads_in(row)) {
    if (node.id() < 0 || !has_plain_subscripts(node) || node.guard().has_reads() || !node.uses(down))
      continue;
    const sym::Expr offset = variant.offset(node.id(), node.subscripts());
    if (Touch{.offset = offset}.slope(down) != 1) continue;
    Values flat(node.subscripts().size(), index(0));
    flat.back() = index(sym::min(offset + kRowsAhead, cells_of(variant, node.id()) - 1));
    later[node] = read(node.id(), node.type(), flat, node.guard());
  }
  if (later.empty()) return {};
  const auto unchecked = [](Value node) { return node.op() == Op::Checked ? node[0] : node; };
  return at(point, rewrite(tensor::replace(row, later), unchecked));
}

bool fits_four_times(const Values& values) {
  constexpr size_t kMostNodes = 48;
  return postorder(values).size() <= kMostNodes;
}

// A long chain of dependent operations overlaps the next vector's only if their instructions alternate.
bool gains_by_interleaving(const Values& values) {
  constexpr int64_t kLongChain = 20;
  return cpu_cost_of_point(values) >= kLongChain && fits_four_times(values);
}

// Several vectors of a narrow type are stored as one register.
bool gains_by_packing(const Outputs& outputs) {
  return bytes_of(outputs.back().value.type()) < 4 && fits_four_times(values_of(outputs));
}

}  // namespace

int64_t cpu_cost_of_point(const Values& values) {
  constexpr int64_t kCostOfRounding = 10;
  const auto rounds = [](Value node) { return node.op() == Op::Cast && node.type() == Type::BF16; };
  return cost_of_point(values) + kCostOfRounding * std::ranges::count_if(postorder(values), rounds);
}

Value outgrows_caches(VariantBuilder& variant, const Values& values, const Outputs& outputs,
                      sym::Expr cells) {
  const std::vector<int>& buffer_of = variant.program().plan.buffer_of;
  int64_t bytes = 0;
  for (const plan::Output& output : outputs) {
    if (output.base) return boolean(false);
    bytes += bytes_of(output.value.type());
  }
  // Memory that is written in place is in the cache already.
  for (const Touch& touch : touches_of(variant, values, outputs)) {
    const auto is_overwritten = [&](const plan::Output& output) {
      return output.tensor != touch.tensor && buffer_of[output.tensor] == buffer_of[touch.tensor];
    };
    if (touch.read && std::ranges::any_of(outputs, is_overwritten)) return boolean(false);
  }
  return at_most(variant.tile(variant.tuned("streaming_megabytes", 16, {1, 1024}) << 20, 256), cells * bytes);
}

Value should_stream(VariantBuilder& variant, const Values& values, const Outputs& outputs, sym::Expr cells) {
  return variant.is_contiguous() ? outgrows_caches(variant, values, outputs, cells) : boolean(false);
}

std::vector<Stream> streams_in(VariantBuilder& variant, const Values& values, const Axes& walked) {
  if (!variant.is_contiguous() || is_large(values)) return {};
  const auto cells = [&](const Touch& touch) { return optimize::typical(cells_of(variant, touch.tensor)); };
  std::map<TensorId, Touch> leading;
  double most_cells = 0;
  std::map<double, std::vector<Type>> types_by_cells;
  for (const Touch& touch : touches_of(variant, values, {})) {
    if (touch.slope(walked.back().index) != 1 || !has_plain_subscripts(touch.read)) continue;
    most_cells = std::max(most_cells, cells(touch));
    types_by_cells[cells(touch)].push_back(touch.type);
    Touch& known = leading.try_emplace(touch.tensor, touch).first->second;
    const sym::Expr gap = touch.offset - known.offset;
    if (!gap.uses_indices() && sym::evaluate(gap, [](sym::Expr) { return 1024; }) > 0) known = touch;
  }
  std::vector<Stream> streams;
  for (const auto& [tensor, touch] : leading) {
    if (4 * cells(touch) < most_cells) continue;
    const sym::Expr bytes = cells_of(variant, tensor) * bytes_of(touch.type);
    const bool may_be_long = waits_for_few_streams(values, types_by_cells[most_cells]) &&
                             bytes.constant().value_or(kLongStreamBytes) >= kLongStreamBytes;
    const Value is_long = may_be_long && is_unbroken(variant, touch, walked)
                              ? at_most(kLongStreamBytes * variant.program().processors, bytes)
                              : boolean(false);
    const int64_t bytes_ahead = variant.tuned("prefetch_bytes", 2048, {512, 8192});
    streams.push_back({tensor, touch.type, touch.offset, is_long, bytes_ahead / bytes_of(touch.type)});
  }
  return streams;
}

void fetch(Builder& builder, const std::vector<Stream>& streams, const sym::Substitution& at) {
  if (builder.lanes() == 1) return;
  for (const Stream& stream : streams) {
    const int memory = builder.memory_of(stream.tensor);
    const sym::Expr offset = sym::substitute(sym::substitute(stream.offset, at), {{builder.lane(), 0}});
    builder.branch(
        stream.is_long, [&] { builder.emit(Prefetch{{memory, offset}, true}); },
        [&] { builder.emit(Prefetch{{memory, offset + stream.distance}}); });
  }
}

bool reads_picked_rows(const Values& values, sym::Expr along) { return !picked_rows(values, along).empty(); }

void fetch_picked_rows(Builder& builder, const Values& values, sym::Expr down, sym::Expr along,
                       sym::Expr width, const Point& point) {
  if (!builder.variant().is_contiguous() || builder.lanes() == 1 || is_large(values)) return;
  for (const Value row : picked_rows(values, along)) {
    const Value later = further_on(builder.variant(), row, down, point);
    if (!later || later.op() != Op::Read) continue;
    const int64_t bytes = bytes_of(row.type());
    const sym::Expr size = cells_of(builder.variant(), row.id()) * bytes;
    builder.branch(at_most(builder.variant().tile(kBytesWorthFetching, 1), size), [&] {
      const Access start = builder.access(later.id(), later.subscripts(), later.guard());
      builder.branch(start.condition, [&] {
        builder.loop("ahead", 0, sym::min(width, kBytesOfPickedRow / bytes), kCacheLine / bytes,
                     [&](sym::Expr ahead) { builder.emit(Prefetch{{start.memory, start.offset + ahead}}); });
      });
    });
  }
}

void store_run(Builder& builder, const Outputs& outputs, sym::Expr index, sym::Expr begin, sym::Expr end,
               Value streams, const std::vector<Stream>& ahead) {
  const auto cached = [&](sym::Expr coordinate) {
    store(builder, at(Point{{{index, coordinate}}}, outputs));
  };
  const bool peels = !is_large(values_of(outputs));
  builder.hoist(values_of(outputs), {index});
  if ((streams.is(0) && ahead.empty()) || builder.lanes() == 1 || !peels)
    return for_each_vector(builder, index.name(), begin, end, peels, cached);

  // A line must be written by one kind of store alone, so the edges are as wide as that takes.
  const plan::Output streamed = at(Point{{{index, begin}}}, outputs.back());
  const bool interleaves = gains_by_interleaving(values_of(outputs));
  builder.kernel().interleaves |= interleaves;
  const int64_t together = interleaves || gains_by_packing(outputs) ? 4 : 1;
  const sym::Expr group = together * builder.lanes();
  const int64_t narrowest = std::max<int64_t>(16, kCacheLine / bytes_of(streamed.value.type()));
  const sym::Expr line = together == 1 ? narrowest : sym::max(narrowest, group);
  sym::Expr head = begin;
  if (!streams.is(0)) {
    const Access start = builder.access(streamed.tensor, streamed.subscripts, boolean(true));
    const sym::Expr to_line = sym::Expr::new_index("to_line");
    builder.emit(LetDistanceToLine{to_line, start});
    // An edge's line is read before it is written, which would hold up the stores behind it.
    builder.emit(Prefetch{{start.memory, start.offset + 3 * (end - begin)}});
    head = builder.let("head",
                       select(streams, tensor::index(sym::min(begin + to_line, end)), tensor::index(begin)));
  }
  const bool has_lone_lines = together > 1 && !streams.is(0);
  const sym::Expr tail = builder.let("tail", end - sym::mod(end - head, has_lone_lines ? narrowest : line));
  const sym::Expr lone = has_lone_lines ? builder.let("lone", end - sym::mod(end - head, line)) : tail;
  const auto store_line = [&](sym::Expr from) {
    for (const Stream& stream : ahead) {
      const int64_t step = kCacheLine / bytes_of(stream.type);
      const auto fetch_line = [&](sym::Expr number) {
        fetch(builder, {stream}, {{index, from + number * step}});
      };
      const sym::Expr lines = sym::ceildiv(line, step);
      lines == 1 ? fetch_line(0) : builder.unrolled("ahead", lines, fetch_line);
    }
    const auto store_group = [&](sym::Expr number) {
      Outputs placed;
      for (const plan::Output& output : outputs) {
        for (int64_t vector = 0; vector < together; ++vector) {
          const sym::Expr first = from + number * group + vector * builder.lanes();
          placed.push_back(at(Point{{{index, first + builder.lane()}}}, output));
        }
      }
      store(builder, placed, streams);
    };
    const sym::Expr groups = sym::floordiv(line, group);
    // Beside a conversion of bytes, even counting the vectors takes time.
    constexpr int64_t kLightWork = 16;
    cost_of_point(values_of(outputs)) <= kLightWork ? builder.unrolled("vector", groups, store_group)
                                                    : builder.loop("vector", 0, groups, 1, store_group);
  };
  const auto store_lines = [&] {
    builder.loop(index.name() + "_line", head, lone, line, store_line);
    if (!has_lone_lines) return;
    builder.loop(index.name(), lone, tail, builder.lanes(), [&](sym::Expr first) {
      fetch(builder, ahead, {{index, first}});
      store(builder, at(Point{{{index, first + builder.lane()}}}, outputs), streams);
    });
  };
  const auto store_edge = [&](sym::Expr from, sym::Expr to) {
    for_each_vector(builder, index.name(), from, to, false, [&](sym::Expr coordinate) {
      fetch(builder, ahead, {{index, coordinate}});
      cached(coordinate);
    });
  };
  if (streams.is(0)) {
    store_lines();
    return store_edge(tail, end);
  }
  // In the order of memory: going back to a line that lies before streamed ones takes three times as long.
  builder.loop("edge", 0, 2, 1, [&](sym::Expr edge) {
    const Value is_head = equal(edge, 0);
    const sym::Expr from = builder.let("from", select(is_head, tensor::index(begin), tensor::index(tail)));
    store_edge(from, builder.let("to", select(is_head, tensor::index(head), tensor::index(end))));
    builder.branch(is_head, store_lines);
  });
}

}  // namespace tdslc::loops
