#include "compiler/loops/ring.h"

namespace tdslc::loops::gpu {

using namespace tensor;

RingCursor::RingCursor(Builder& builder, int64_t stages, int first_parity)
    : builder_(builder),
      stages_(stages),
      stage_(builder.declare("cursor", integer(Type::I32, 0), false)),
      parity_(builder.declare("parity", integer(Type::I32, first_parity), false)) {}

sym::Expr RingCursor::acquire(int barriers) {
  const Value stage = builder_.get(stage_);
  const sym::Expr acquired = builder_.let("stage", cast(Type::I64, stage));
  builder_.emit(Matrix{.op = Matrix::Op::WaitForPhase,
                       .arguments = {builder_.get(parity_)},
                       .writes = {{barriers, acquired}}});
  const Value wraps = builder_.evaluate(apply(Op::Equal, {stage, integer(Type::I32, stages_ - 1)}));
  builder_.assign(parity_, apply(Op::Xor, {builder_.get(parity_), cast(Type::I32, wraps)}));
  builder_.assign(stage_,
                  select(wraps, integer(Type::I32, 0), apply(Op::Add, {stage, integer(Type::I32, 1)})));
  return acquired;
}

int allocate_barriers(Builder& builder, const std::string& name, int64_t stages, int64_t arrivals) {
  const int barriers = builder.allocate(Memory::Space::Shared, name, Type::U64, stages);
  builder.branch(less(builder.thread(), stages), [&] {
    builder.emit(Matrix{.op = Matrix::Op::InitBarrier,
                        .arguments = {integer(Type::I32, arrivals)},
                        .writes = {{barriers, builder.thread()}}});
  });
  return barriers;
}

}  // namespace tdslc::loops::gpu
