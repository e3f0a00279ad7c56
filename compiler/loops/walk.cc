#include "compiler/loops/walk.h"

#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

namespace {

class Collector {
 public:
  Parts parts;

  void operator()(Let& let) { define(let.variable, {&let.value}); }
  void operator()(Assign& assign) {
    parts.values = {&assign.value};
    parts.assigned = {assign.variable};
  }
  void operator()(LetIndex& let) {
    parts.values = {&let.value};
    parts.defined_index = let.index;
  }
  void operator()(Load& load) {
    parts.defined_variable = load.variable;
    add(load.from, parts.reads);
  }
  void operator()(Store& store) {
    parts.values = {&store.value, &store.streams};
    add(store.to, parts.writes);
  }
  void operator()(Accumulate& accumulate) {
    parts.values = {&accumulate.value};
    add(accumulate.to, parts.writes);
  }
  void operator()(Call& call) {
    parts.defined_variable = call.variable;
    for (Value& argument : call.arguments) parts.values.push_back(&argument);
  }
  void operator()(For& loop) {
    parts.exprs = {&loop.begin, &loop.end, &loop.step};
    parts.blocks = {&loop.body};
    parts.defined_index = loop.index;
  }
  void operator()(If& branch) {
    parts.values = {&branch.condition};
    parts.blocks = {&branch.yes, &branch.no};
  }
  void operator()(Barrier& /*barrier*/) {}
  void operator()(Check& check) { parts.values = {&check.ok, &check.subscript}; }
  void operator()(LetDistanceToLine& let) {
    parts.defined_index = let.index;
    add(let.at, parts.reads);
  }
  void operator()(CopyTransposed& copy) {
    parts.exprs = {&copy.to_stride, &copy.from_stride, &copy.rows, &copy.columns};
    add(copy.to, parts.writes);
    add(copy.from, parts.reads);
  }
  void operator()(Prefetch& prefetch) { add(prefetch.at, parts.reads); }
  void operator()(Matrix& matrix) {
    parts.assigned = matrix.results;
    for (Value& argument : matrix.arguments) parts.values.push_back(&argument);
    for (Matrix::Address& address : matrix.reads) add(address, parts.reads);
    for (Matrix::Address& address : matrix.writes) add(address, parts.writes);
  }

 private:
  void define(int variable, std::vector<Value*> values) {
    parts.defined_variable = variable;
    parts.values = std::move(values);
  }

  void add(Matrix::Address& address, std::vector<int>& memories) {
    memories.push_back(address.memory);
    parts.exprs.push_back(&address.offset);
  }

  void add(Access& access, std::vector<int>& memories) {
    memories.push_back(access.memory);
    parts.exprs.insert(parts.exprs.end(), {&access.offset, &access.lane_stride, &access.within});
    for (Value* value : {&access.condition, &access.lane_offsets, &access.lane_mask}) {
      if (*value) parts.values.push_back(value);
    }
  }
};

}  // namespace

Parts parts_of(Statement& statement) {
  Collector collector;
  std::visit(collector, statement);
  return std::move(collector.parts);
}

void for_each_statement(const Block& block,
                        const std::function<void(const Statement&, const Parts&)>& visit) {
  for (const Statement& statement : block) {
    const Parts parts = parts_of(const_cast<Statement&>(statement));
    visit(statement, parts);
    for (const Block* inner : parts.blocks) for_each_statement(*inner, visit);
  }
}

void add_variables(Value value, std::set<sym::Expr>& variables) {
  for (const Value node : tensor::postorder(value)) {
    if (const auto expr = node.as_index())
      variables.insert(expr->variables().begin(), expr->variables().end());
  }
}

void add_variables(const Parts& parts, std::set<sym::Expr>& variables) {
  for (const Value* value : parts.values) add_variables(*value, variables);
  for (const sym::Expr* expr : parts.exprs)
    variables.insert(expr->variables().begin(), expr->variables().end());
}

Interface interface_of(const Kernel& kernel) {
  Interface interface;
  std::vector<sym::Expr> bound = {kernel.first, kernel.last, kernel.block, kernel.thread};
  for_each_statement(kernel.body, [&](const Statement&, const Parts& parts) {
    add_variables(parts, interface.numbers);
    if (parts.defined_index) bound.push_back(*parts.defined_index);
    interface.memories.insert(parts.reads.begin(), parts.reads.end());
    interface.memories.insert(parts.writes.begin(), parts.writes.end());
    interface.written.insert(parts.writes.begin(), parts.writes.end());
  });
  for (const sym::Expr index : bound) interface.numbers.erase(index);
  return interface;
}

}  // namespace tdslc::loops
