#include "compiler/loops/tile.h"

#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

Value combined_by_parts(Update::Combine combine, Value cell, Value value) {
  if (!is_complex(cell.type())) return optimize::combined(combine, cell, value);
  const auto real = [](Value z) { return apply(Op::Real, {z}); };
  const auto imag = [](Value z) { return apply(Op::Imag, {z}); };
  const auto times = [](Value a, Value b) { return apply(Op::Mul, {a, b}); };
  if (combine == Update::Combine::Add) {
    return apply(Op::Complex,
                 {apply(Op::Add, {real(cell), real(value)}), apply(Op::Add, {imag(cell), imag(value)})});
  }
  return apply(Op::Complex,
               {apply(Op::Sub, {times(real(cell), real(value)), times(imag(cell), imag(value))}),
                apply(Op::Add, {times(real(cell), imag(value)), times(imag(cell), real(value))})});
}

}  // namespace

bool is_atomic(const plan::Output& output) {
  return output.combine == Update::Combine::Add || !is_complex(output.value.type());
}

Value at(const Point& point, Value value) {
  return guarded(substitute(value, point.coordinates), point.is_inside);
}

plan::Output at(const Point& point, const plan::Output& output) {
  plan::Output placed = output;
  for (Value* value : plan::values_of(placed)) *value = at(point, *value);
  placed.condition = both(point.is_inside, placed.condition);
  return placed;
}

Tile map(Builder& builder, const Layout& layout, Value value) {
  Tile tile;
  for (const Point& point : layout) tile.push_back(at(point, value));
  builder.prefetch(tile);
  for (Value& element : tile) element = builder.evaluate(element);
  return tile;
}

void store(Builder& builder, const std::vector<plan::Output>& outputs, Value streams) {
  if (builder.variant().is_gpu()) builder.prefetch(values_of(outputs));
  std::vector<std::pair<Access, Value>> writes;
  for (const plan::Output& output : outputs) {
    const Value value = builder.evaluate(output.value);
    writes.emplace_back(builder.access(output.tensor, output.subscripts, output.condition), value);
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const auto& [to, value] = writes[k];
    const Update::Combine combine = outputs[k].combine;
    if (combine == Update::Combine::Overwrite) {
      // Partly written lines of two streams evict each other from the processor's few buffers.
      builder.store(to, value, outputs[k].tensor == outputs.back().tensor ? streams : boolean(false));
    } else if (builder.variant().is_gpu() && is_atomic(outputs[k])) {
      const Value lanes = builder.broadcast(value);
      builder.emit(Accumulate{builder.for_each_lane(to), lanes, combine});
    } else {
      builder.store(to, combined_by_parts(combine, builder.load(to), value));
    }
  }
}

void store(Builder& builder, const Layout& layout, const std::vector<plan::Output>& outputs, Value streams) {
  std::vector<plan::Output> placed;
  for (const Point& point : layout) {
    for (const plan::Output& output : outputs) placed.push_back(at(point, output));
  }
  store(builder, placed, streams);
}

plan::Output replace(const plan::Output& output, const std::unordered_map<Value, Value>& with) {
  plan::Output replaced = output;
  for (Value* value : plan::values_of(replaced)) *value = tensor::replace(*value, with);
  return replaced;
}

std::vector<plan::Output> replace(std::vector<plan::Output> outputs,
                                  const std::unordered_map<Value, Value>& with) {
  for (plan::Output& output : outputs) output = replace(output, with);
  return outputs;
}

std::vector<plan::Output> at(const Point& point, std::vector<plan::Output> outputs) {
  for (plan::Output& output : outputs) output = at(point, output);
  return outputs;
}

Values at(const Point& point, Values values) {
  for (Value& value : values) value = at(point, value);
  return values;
}

Point point_at(const std::vector<plan::Axis>& axes, const std::vector<sym::Expr>& coordinates) {
  Point point;
  for (size_t axis = 0; axis < axes.size(); ++axis) point.coordinates[axes[axis].index] = coordinates[axis];
  return point;
}

}  // namespace tdslc::loops
