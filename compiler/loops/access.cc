// The builder's loads and stores.
#include <algorithm>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/loops/builder.h"
#include "compiler/loops/domain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

int Builder::memory_of(TensorId tensor) {
  const int buffer = variant_.program().plan.buffer_of.at(tensor);
  if (buffer < 0) throw InternalError("a kernel touches a tensor that has no memory");
  const auto found = std::ranges::find(kernel_.memories, buffer, &Memory::buffer);
  if (found != kernel_.memories.end()) return static_cast<int>(found - kernel_.memories.begin());
  const Buffer& source = variant_.program().buffers[buffer];
  kernel_.memories.push_back({Memory::Space::Global, source.name, source.type, buffer, 0});
  const int memory = static_cast<int>(kernel_.memories.size()) - 1;
  tensor_in_[memory] = tensor;
  return memory;
}

int Builder::allocate(Memory::Space space, const std::string& name, Type type, sym::Expr count) {
  kernel_.memories.push_back({space, name, type, -1, count});
  return static_cast<int>(kernel_.memories.size()) - 1;
}

// Negative tensor numbers stand for memories.
Value Builder::read_of(int memory, sym::Expr offset) const {
  return read(-1 - memory, kernel_.memories[memory].type, {index(offset)});
}

// A subscript as an index expression, with its scalar data bound to new indices.
std::optional<sym::Expr> Builder::as_offset(Value subscript) {
  if (const auto expr = subscript.as_index()) return expr;
  if (!is_vector(subscript)) {
    const sym::Expr named = let("at", subscript);
    if (!is_leaf(subscript)) remember(subscript, index(named));
    return named;
  }
  const Op op = subscript.op();
  if (op != Op::Add && op != Op::Sub && op != Op::Mul) return std::nullopt;
  const auto left = as_offset(subscript[0]);
  const auto right = left ? as_offset(subscript[1]) : std::nullopt;
  if (!right) return std::nullopt;
  return op == Op::Add ? *left + *right : op == Op::Sub ? *left - *right : *left * *right;
}

Access Builder::access(TensorId tensor, std::span<const Value> subscripts, Value condition) {
  std::vector<sym::Expr> exprs;
  Value scattered;
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const std::optional<sym::Expr> expr = as_offset(subscripts[axis]);
    exprs.push_back(expr.value_or(0));
    if (expr) continue;
    const Value part = apply(Op::Mul, {subscripts[axis], index(variant_.stride(tensor, axis))});
    scattered = scattered ? apply(Op::Add, {scattered, part}) : part;
  }
  sym::Expr offset = variant_.offset(tensor, exprs);
  if (!scattered) return access(memory_of(tensor), offset, condition);
  if (offset.uses(lane_)) scattered = apply(Op::Add, {scattered, index(std::exchange(offset, 0))});
  Access gather = access(memory_of(tensor), scattered, condition);
  gather.offset = gather.offset + offset;
  return gather;
}

Access Builder::access(int memory, Value offset, Value condition) {
  if (const auto expr = as_offset(offset)) return access(memory, *expr, condition);
  Access gather{.memory = memory, .is_vector = true, .lane_offsets = broadcast(offset)};
  restrict_access(gather, condition);
  return gather;
}

Access Builder::access(int memory, sym::Expr offset, Value condition) {
  Access access{.memory = memory, .offset = offset};
  if (kernel_.lanes != 1 && offset.uses(lane_)) {
    auto linear = sym::linear_in(offset, lane_);
    if (!linear && kernel_.lanes.constant()) {
      sym::Facts facts;
      facts.assume_range(lane_, 0, kernel_.lanes);
      linear = sym::linear_in(facts.simplify(offset), lane_);
    }
    access.is_vector = !linear || linear->slope != 0;
    access.offset = linear ? linear->rest : 0;
    access.lane_stride = linear ? linear->slope : 1;
    if (!linear) access.lane_offsets = evaluate(index(offset));
  }
  restrict_access(access, condition);
  const bool is_wide = access.is_vector || (variant_.is_gpu() && tensor_in_.contains(memory) &&
                                            kernel_.memories[memory].type == Type::C128);
  access.is_whole = is_wide && access.lane_stride == 1 && !access.lane_offsets && !access.lane_mask &&
                    (!variant_.is_gpu() || try_align(memory, access.offset));
  return access;
}

void Builder::restrict_access(Access& access, Value condition) {
  Value mask = boolean(true);
  for (const Value conjunct : flatten(condition, Op::And)) {
    Value& part = is_vector(conjunct) ? mask : access.condition;
    part = both(part, conjunct);
  }
  access.condition = evaluate(access.condition);
  if (!mask.is(1) && !access.is_vector) {
    access.is_vector = true;
    access.lane_stride = 0;
  }
  if (access.is_vector && active_lanes_) mask = both(mask, active_mask());
  if (!mask.is(1)) access.lane_mask = broadcast(mask);
}

Access Builder::for_each_lane(Access access) {
  if (access.is_vector || kernel_.lanes == 1) return access;
  access.is_vector = true;
  access.is_whole = false;
  access.lane_stride = 0;
  if (active_lanes_) access.lane_mask = active_mask();
  return access;
}

bool Builder::try_align(int memory, sym::Expr offset) {
  const int64_t elements = aligned_elements(kernel_.memories[memory].type, *kernel_.lanes.constant());
  const auto multiples = sizes_that_align(offset, elements);
  const bool is_global = tensor_in_.contains(memory);
  // A variant for any strides is the last resort, and so may assume nothing.
  if (!multiples || (!variant_.is_contiguous() && (is_global || !multiples->empty()))) return false;
  if (!assumes_multiples_ && !multiples->empty()) return false;
  for (const sym::Expr size : *multiples) variant_.assume_multiple(size, elements);
  if (is_global) variant_.assume_aligned(tensor_in_.at(memory));
  return true;
}

Value Builder::evaluate_read(Value node) {
  if (node.id() < 0) return load(access(-1 - node.id(), node[0].index(), node.guard()));
  // A rank-0 tensor always has its one cell.
  if (node.subscripts().empty() && !node.guard().is(1)) return evaluate(read(node.id(), node.type(), {}));
  return load(access(node.id(), node.subscripts(), node.guard()));
}

Value Builder::load(Access from) {
  if (from.is_vector && from.lane_stride == 0 && !from.lane_offsets) {
    const Value is_needed = from.lane_mask ? call(Call::Function::Any, {from.lane_mask}) : boolean(true);
    from = {
        .memory = from.memory, .offset = from.offset, .condition = evaluate(both(from.condition, is_needed))};
  }
  const Memory& memory = kernel_.memories[from.memory];
  // One by one, narrow lanes would take many loads.
  if (variant_.is_cuda() && variant_.is_contiguous() && tensor_in_.contains(from.memory) && from.is_vector &&
      !from.is_whole && from.lane_stride == 1 && !from.lane_offsets && !from.lane_mask &&
      memory.type != Type::Bool && bytes_of(memory.type) < 4 &&
      sym::mod(kernel_.lanes * bytes_of(memory.type), 16) == 0) {
    from.within = sym::product(variant_.program().plan.function.tensors[tensor_in_.at(from.memory)].shape);
  }
  const Value loaded = new_variable(memory.name, memory.type, from.is_vector);
  emit(Load{loaded.id(), from,
            spares_cache_ && from.is_vector && from.is_whole && memory.space == Memory::Space::Global});
  return loaded;
}

void Builder::store(Access to, Value value, Value streams) {
  value = evaluate(value);
  if (is_vector(value)) to = for_each_lane(to);
  if (to.is_vector) value = broadcast(value);
  emit(Store{to, value, to.is_whole ? evaluate(streams) : boolean(false)});
}

}  // namespace tdslc::loops
