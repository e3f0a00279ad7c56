#include "compiler/driver/trace_probes.h"

#include <fmt/format.h>

#include <array>

#include "compiler/optimize/walk.h"

namespace tdslc::driver {
namespace {

using namespace tensor;
using optimize::Body;

using Fields = std::array<Value, Probe::kFields>;

Fields summarize(const Function& function, TensorId local) {
  const std::vector<sym::Expr>& shape = function.tensors[local].shape;
  const std::vector<sym::Expr> indices = optimize::new_indices(shape.size());
  std::vector<Range> ranges;
  sym::Expr place = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ranges.push_back({indices[axis], index(0), index(shape[axis])});
    place = place * shape[axis] + indices[axis];
  }
  const Value cell = function.read(local, indices);
  Value size = cast(cell.type() == Type::Bool ? Type::I32 : widened(cell.type()), cell);
  Value is_nan = is_float(size.type()) ? apply(Op::IsNan, {size}) : boolean(false);
  if (is_complex(cell.type())) {
    is_nan = either(apply(Op::IsNan, {apply(Op::Real, {cell})}), apply(Op::IsNan, {apply(Op::Imag, {cell})}));
    size = apply(Op::Abs, {cell});
  }
  if (shape.empty()) return {cell, size, cast(Type::I64, is_nan), index(0), index(1)};

  const auto reduced = [&](Reducer::Kind kind, Value term, Value counts) {
    const Reducer reducer = builtin_reducer(kind, term.type());
    return state(reduce({reducer, ranges, {select(counts, term, reducer.start[0])}, boolean(true)}), 0);
  };
  return {reduced(Reducer::Kind::Min, size, negated(is_nan)),
          reduced(Reducer::Kind::Max, size, negated(is_nan)), reduced(Reducer::Kind::Sum, index(1), is_nan),
          reduced(Reducer::Kind::Min, index(place), is_nan), index(1)};
}

class Prober {
 public:
  explicit Prober(Function& function) : function_(function) {}

  std::vector<Probe> run() && {
    Body start;
    list_probes(function_.body, start);
    function_.body = probed(std::move(function_.body), std::move(start));
    function_.results.clear();
    for (Probe& probe : probes_) {
      for (size_t field = 0; field < Probe::kFields; ++field) {
        probe.results[field] = fmt::format("traced_{}", function_.results.size());
        function_.results.push_back({probe.results[field], latest_.at(probe.local)[field]});
      }
    }
    return std::move(probes_);
  }

 private:
  std::vector<std::pair<TensorId, Origin>> locals_of(const Statement& statement) const {
    std::vector<std::pair<TensorId, Origin>> locals;
    if (const auto* definition = std::get_if<Definition>(&statement))
      locals = {{definition->tensor, definition->origin}};
    if (const auto* update = std::get_if<Update>(&statement)) locals = {{update->tensor, update->origin}};
    if (const auto* scan = std::get_if<Scan>(&statement)) {
      for (const Definition& definition : scan->definitions)
        locals.emplace_back(definition.tensor, definition.origin);
    }
    std::erase_if(locals, [&](const auto& local) { return !function_.tensors[local.first].is_named; });
    return locals;
  }

  TensorId define(Body& body, Value value, const Origin& origin) {
    const TensorId tensor = function_.add({.name = "traced", .type = value.type(), .is_named = false});
    body.emplace_back(Definition{tensor, {}, value, origin});
    return tensor;
  }

  // Every field starts at 0.
  void list_probes(const Body& body, Body& start) {
    for (const Statement& statement : body) {
      if (const auto* repeat = std::get_if<Repeat>(&statement)) list_probes(repeat->body, start);
      for (const auto& [local, origin] : locals_of(statement)) {
        probes_.push_back({local, origin});
        for (const Value field : summarize(function_, local))
          latest_[local].push_back(define(start, number(field.type(), 0), origin));
      }
    }
  }

  Body probed(Body body, Body written) {
    for (Statement& statement : body) {
      if (auto* repeat = std::get_if<Repeat>(&statement)) carry_probes(*repeat);
      const auto locals = locals_of(statement);
      written.push_back(std::move(statement));
      for (const auto& [local, origin] : locals) observe(written, local, origin);
    }
    return written;
  }

  void observe(Body& body, TensorId local, const Origin& origin) {
    std::vector<TensorId>& latest = latest_.at(local);
    Fields seen = summarize(function_, local);
    seen[Probe::Rounds] = apply(Op::Add, {function_.read(latest[Probe::Rounds], {}), index(1)});
    const Value has_nan = apply(Op::Less, {index(0), function_.read(latest[Probe::Nans], {})});
    for (size_t field = 0; field < Probe::kFields; ++field)
      latest[field] = define(body, select(has_nan, function_.read(latest[field], {}), seen[field]), origin);
  }

  void list_fields(const Body& body, std::vector<TensorId*>& fields) {
    for (const Statement& statement : body) {
      if (const auto* repeat = std::get_if<Repeat>(&statement)) list_fields(repeat->body, fields);
      for (const auto& [local, origin] : locals_of(statement)) {
        for (TensorId& field : latest_.at(local)) fields.push_back(&field);
      }
    }
  }

  void carry_probes(Repeat& repeat) {
    std::vector<TensorId*> fields;
    list_fields(repeat.body, fields);
    const size_t first = repeat.carried.size();
    for (TensorId* field : fields) {
      repeat.carried.push_back({.initial = *field, .current = optimize::add_version(function_, *field)});
      *field = repeat.carried.back().current;
    }
    repeat.body = probed(std::move(repeat.body), {});
    for (size_t k = 0; k < fields.size(); ++k) {
      repeat.carried[first + k].next = *fields[k];
      repeat.carried[first + k].final = *fields[k] = optimize::add_version(function_, *fields[k]);
    }
  }

  Function& function_;
  std::vector<Probe> probes_;
  std::map<TensorId, std::vector<TensorId>> latest_;  // by local: each field's version at this statement
};

}  // namespace

std::vector<Probe> add_probes(Function& function) {
  function.max_kernels.reset();
  return Prober(function).run();
}

}  // namespace tdslc::driver
