// The epilogue of a contraction on a CPU.
#include <algorithm>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/families.h"
#include "compiler/loops/stream_cpu.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;
using tensor::boolean;

// Of a piece's states in scratch.
std::vector<Expr> subscripts_of(const plan::Kernel& kernel, Expr piece) {
  std::vector<Expr> subscripts = {piece};
  std::ranges::transform(kernel.axes, std::back_inserter(subscripts), &Axis::index);
  return subscripts;
}

}  // namespace

ResultWriter::ResultWriter(Builder& builder, const CpuBlocking& blocking, const plan::Kernel& kernel,
                           Expr pieces)
    : builder_(builder),
      blocking_(blocking),
      kernel_(kernel),
      pieces_(pieces),
      is_split_(builder.variant().define("is_split", sym::min(pieces - 1, 1))),
      streams_(boolean(false)) {
  plan_offsets();
  if (is_split_ == 0) return;
  std::vector<Expr> shape = {is_split_ * pieces};
  std::ranges::transform(kernel.axes, std::back_inserter(shape), &Axis::extent);
  for (const Value state : states_of(blocking.roles))
    partials_.push_back(builder.variant().temporary("partial", state.type(), shape));
}

void ResultWriter::plan_offsets() {
  const plan::Output& output = kernel_.outputs.front();
  offset_ = plain_offset(builder_.variant(), output.tensor, output.subscripts);
  if (!offset_ || is_split_ == 1) return offset_.reset();
  const Expr across = *offset_ - row_part();
  const auto is_across = [&](const Axis& axis) { return across.uses(axis.index); };
  if (std::ranges::any_of(blocking_.roles.m, is_across) ||
      std::ranges::any_of(blocking_.roles.batch, is_across))
    return offset_.reset();
  row_offsets_ = builder_.allocate(Memory::Space::Private, "row_offsets", Type::I64, blocking_.strip_rows);
  column_offsets_ =
      builder_.allocate(Memory::Space::Private, "column_offsets", Type::I64, blocking_.slab_vectors);
  const Value is_huge = outgrows_caches(builder_.variant(), {}, kernel_.outputs, count_points(kernel_.axes));
  if (kernel_.outputs.size() == 1 && !is_huge.is(0))
    streams_ = builder_.evaluate(tensor::both(is_huge, fills_whole_lines()));
}

// Whether every run of the last n axis starts and ends on a cache line.
Value ResultWriter::fills_whole_lines() {
  const plan::Output& output = kernel_.outputs.front();
  const int64_t line = kCacheLine / bytes_of(output.value.type());
  const Axis& last = blocking_.roles.n.back();
  Value fills = equal(sym::mod(last.extent, line), 0);
  sym::Substitution corner;
  for (const Axis& axis : kernel_.axes) {
    const std::optional<Expr> slope = Touch{.offset = *offset_}.slope(axis.index);
    if (!slope ||
        std::ranges::any_of(kernel_.axes, [&](const Axis& other) { return slope->uses(other.index); }))
      return boolean(false);
    fills =
        tensor::both(fills, axis.index == last.index ? equal(*slope, 1) : equal(sym::mod(*slope, line), 0));
    corner[axis.index] = 0;
  }
  const Expr to_line = Expr::new_index("to_line");
  builder_.emit(
      LetDistanceToLine{to_line, {builder_.memory_of(output.tensor), sym::substitute(*offset_, corner)}});
  return tensor::both(fills, equal(to_line, 0));
}

Expr ResultWriter::row_part() const {
  sym::Substitution first_column;
  for (const Axis& axis : blocking_.roles.n) first_column[axis.index] = 0;
  return sym::substitute(*offset_, first_column);
}

void ResultWriter::note_columns(const Slab& slab) {
  if (!offset_) return;
  slab.for_each_column({}, [&](const sym::Substitution& at, Expr place, Expr) {
    const Expr offset = sym::substitute(*offset_ - row_part(), at);
    builder_.store(builder_.access(column_offsets_, place),
                   tensor::index(sym::substitute(offset, {{builder_.lane(), 0}})));
  });
}

void ResultWriter::note_rows(const sym::Substitution& batch, Stretch rows) {
  if (!offset_) return;
  for_each_point(builder_, blocking_.roles.m, rows, batch, [&](const sym::Substitution& at, Expr place) {
    builder_.store(builder_.access(row_offsets_, place), tensor::index(sym::substitute(row_part(), at)));
  });
}

void ResultWriter::fetch(Expr rows, Expr panel) {
  if (!offset_) return;
  const plan::Output& output = kernel_.outputs.front();
  const int64_t line = kCacheLine / bytes_of(output.value.type());
  builder_.branch(tensor::negated(streams_), [&] {
    const Expr across = builder_.let(
        "across", builder_.load(builder_.access(column_offsets_, panel * blocking_.panel_vectors)));
    builder_.loop("row", 0, rows, 1, [&](Expr row) {
      const Expr down = builder_.let("down", builder_.load(builder_.access(row_offsets_, row)));
      builder_.unrolled("line", sym::ceildiv(blocking_.panel_width(), line), [&](Expr number) {
        builder_.emit(Prefetch{{builder_.memory_of(output.tensor), down + across + number * line}});
      });
    });
  });
}

Outputs ResultWriter::outputs_of(const Values& states) const {
  std::unordered_map<Value, Value> reduced;
  const Values nodes = states_of(blocking_.roles);
  for (size_t plane = 0; plane < nodes.size(); ++plane) {
    const tensor::Reduction& reduction = nodes[plane][0].reduction();
    reduced[nodes[plane]] =
        tensor::select(reduction.guard, states[plane], reduction.reducer.start[nodes[plane].id()]);
  }
  return replace(kernel_.outputs, reduced);
}

void ResultWriter::write(const sym::Substitution& batch, Expr piece, Stretch rows, const Slab& slab,
                         const Planes& states) {
  const auto for_each_vector = [&](bool is_partial) {
    for_each_point(builder_, blocking_.roles.m, rows, batch, [&](const sym::Substitution& outer, Expr row) {
      slab.for_each_column(outer, [&](const sym::Substitution& coordinates, Expr column, Expr room) {
        const Expr place = states.offset + blocking_.place_of_state(row, column);
        Values held;
        for (const int memory : states.memories)
          held.push_back(builder_.load(builder_.access(memory, place + builder_.lane())));
        if (!is_partial) return write_vector(at({coordinates}, outputs_of(held)), row, column, room);
        Outputs outputs;
        for (size_t plane = 0; plane < held.size(); ++plane) {
          const Value cell = builder_.variant().read(partials_[plane], subscripts_of(kernel_, piece));
          outputs.push_back(
              {partials_[plane], {cell.subscripts().begin(), cell.subscripts().end()}, held[plane]});
        }
        builder_.with_lanes(room, [&] { store(builder_, at({coordinates}, outputs)); });
      });
    });
  };
  builder_.branch(equal(is_split_, 1), [&] { for_each_vector(true); }, [&] { for_each_vector(false); });
}

// Along the last n axis, if the outputs are one small value that the noted offsets place.
std::optional<Expr> ResultWriter::slope_of_plain_store(const Outputs& outputs) const {
  const std::optional<Expr> slope =
      offset_ ? Touch{.offset = *offset_}.slope(blocking_.roles.n.back().index) : std::nullopt;
  const auto is_in_slope = [&](const Axis& axis) { return slope->uses(axis.index); };
  if (!slope || std::ranges::any_of(kernel_.axes, is_in_slope) || outputs.size() > 1 ||
      !outputs[0].condition.is(1) || is_large(values_of(outputs))) {
    return std::nullopt;
  }
  return slope;
}

void ResultWriter::store_whole(const plan::Output& output, Expr row, Expr column) {
  const Expr down = builder_.let("down", builder_.load(builder_.access(row_offsets_, row)));
  const Expr across = builder_.let("across", builder_.load(builder_.access(column_offsets_, column)));
  builder_.store(builder_.access(builder_.memory_of(output.tensor), down + across + builder_.lane()),
                 output.value, streams_);
}

void ResultWriter::write_vector(const Outputs& outputs, Expr row, Expr column, Expr room) {
  const std::optional<Expr> slope = slope_of_plain_store(outputs);
  builder_.branch(
      slope ? tensor::both(equal(*slope, 1), at_most(blocking_.lanes, room)) : boolean(false),
      [&] { store_whole(outputs[0], row, column); },
      [&] { builder_.with_lanes(room, [&] { store(builder_, outputs); }); });
}

Value ResultWriter::takes_registers() const {
  constexpr int64_t kCheap = 4;  // as each register has its own copy of the code
  Values states = states_of(blocking_.roles);
  for (size_t plane = 0; plane < states.size(); ++plane)
    states[plane] = tensor::variable(states[plane].type(), static_cast<int>(plane));
  const Outputs outputs = outputs_of(states);
  const std::optional<Expr> slope = slope_of_plain_store(outputs);
  const Value value = outputs[0].value;
  if (!slope || !value.free_indices().empty() || cpu_cost_of_point({value}) > kCheap ||
      bytes_of(value.type()) < 4)
    return boolean(false);
  return tensor::both(tensor::both(equal(is_split_, 0), equal(*slope, 1)),
                      equal(sym::mod(blocking_.roles.n.back().extent, blocking_.lanes), 0));
}

void ResultWriter::write_register(Expr row, Expr column, const Values& states) {
  store_whole(outputs_of(states)[0], row, column);
}

void ResultWriter::launch_merge() {
  if (is_split_ == 0) return;
  VariantBuilder& variant = builder_.variant();
  const tensor::Range pieces = {Expr::new_index("piece"), tensor::index(0), tensor::index(pieces_)};
  Values states;
  for (const plan::Contraction::Product& product : blocking_.roles.products) {
    tensor::Reduction merge = {product.reduction.reduction().reducer, {pieces}, {}, boolean(true)};
    for (size_t state = 0; state < product.terms.size(); ++state)
      merge.terms.push_back(
          variant.read(partials_[states.size() + state], subscripts_of(kernel_, pieces.index)));
    const Value merged = tensor::reduce(std::move(merge));
    for (size_t state = 0; state < product.terms.size(); ++state)
      states.push_back(tensor::state(merged, static_cast<int>(state)));
  }
  plan::Kernel merging = {.family = plan::Family::Plain, .axes = kernel_.axes, .outputs = outputs_of(states)};
  merging.axes[0].extent = merging.axes[0].extent * is_split_;
  launch_map_cpu(variant, merging, "merge");
}

}  // namespace tdslc::loops
