#include "compiler/interpret/interpret.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <ranges>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/interpret/nest.h"

namespace tdslc::interpret {
namespace {

using tensor::Op;
using tensor::Parameter;
using tensor::TensorId;
using tensor::Value;
using Combine = tensor::Update::Combine;

// A statement to run, and the tensors that nothing needs after it.
struct Scheduled {
  const tensor::Statement* statement;
  std::vector<TensorId> last_uses;
};

std::vector<Scheduled> schedule(const std::vector<tensor::Statement>& body, std::set<TensorId> needed,
                                bool keep_all) {
  std::vector<Scheduled> order;
  for (const tensor::Statement& statement : std::views::reverse(body)) {
    const auto is_needed = [&](TensorId tensor) { return needed.contains(tensor); };
    if (!keep_all && std::ranges::none_of(outputs_of(statement), is_needed)) continue;
    Scheduled& step = order.emplace_back(Scheduled{&statement, {}});
    for (const TensorId input : inputs_of(statement)) {
      if (needed.insert(input).second) step.last_uses.push_back(input);
    }
  }
  std::ranges::reverse(order);
  return order;
}

Op op_of(Combine combine) {
  if (combine == Combine::Add) return Op::Add;
  if (combine == Combine::Mul) return Op::Mul;
  return combine == Combine::Max ? Op::Max : Op::Min;
}

// The type in which an update holds its cells.
Type working_type(const tensor::Update& update) {
  const Type type = update.value.type();
  if (update.combine != Combine::Add) return type;
  if (type == Type::F32) return Type::F64;
  return type == Type::C64 ? Type::C128 : type;
}

// Fills one tensor: all of it, or the cells of one step of a scan.
class Filler {
 public:
  Filler(Context& context, const tensor::Definition& definition, const std::vector<Value>& scanned,
         Array& array)
      : array_(array), scanned_strides_(scanned.size()) {
    const std::vector<sym::Expr>& shape = context.function.tensors[definition.tensor].shape;
    std::vector<tensor::Range> ranges;
    int64_t stride = element_count(array);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      stride /= std::max<int64_t>(array.shape[axis], 1);
      const auto place = std::ranges::find(scanned, tensor::index(definition.indices[axis]));
      if (place != scanned.end()) {
        scanned_strides_[place - scanned.begin()] = stride;
      } else {
        ranges.push_back({definition.indices[axis], tensor::index(0), tensor::index(shape[axis])});
        strides_.push_back(stride);
      }
    }
    nest_.emplace(context, scanned, ranges, std::span(&definition.value, 1));
  }

  void fill(std::span<const int64_t> step) {
    if (array_.bytes.empty()) return;
    int64_t first = 0;
    for (size_t i = 0; i < step.size(); ++i) {
      nest_->input(i) = {step[i]};
      first += step[i] * scanned_strides_[i];
    }
    nest_->for_each_point([&] {
      int64_t position = first;
      for (size_t i = 0; i < strides_.size(); ++i) position += nest_->index(i) * strides_[i];
      set(array_, position, nest_->result(0));
      if (!array_.doubts.empty()) array_.doubts[position] = nest_->doubt(0);
    });
  }

 private:
  Array& array_;
  std::vector<int64_t> scanned_strides_, strides_;
  std::optional<Nest> nest_;
};

// Follows an update, and keeps the doubts of its cells.
class UpdateDoubts {
 public:
  UpdateDoubts(const tensor::Update& update, Overwrites overwrites, Array& cells)
      : update_(update), overwrites_(overwrites), cells_(cells), visits_(element_count(cells)) {
    cells.doubts.resize(visits_.size());
    if (update.combine == Combine::Add && is_float(part_of(cells.type))) sums_.resize(visits_.size());
  }

  // Before the cell takes `next`.
  void combine(int64_t position, const Doubted& value, const Scalar& next) {
    const Doubted cell = {get(cells_, position), cells_.doubts[position]};
    const bool is_first = visits_[position]++ == 0;
    Doubt& doubt = cells_.doubts[position];
    if (update_.combine == Combine::Overwrite) {
      doubt = is_first || overwrites_ == Overwrites::Last ? value.doubt
                                                          : doubt_of_choice(cells_.type, value, cell);
    } else if (sums_.empty()) {
      doubt = doubt_of(op_of(update_.combine), cells_.type, cells_.type, std::array{cell, value}, next);
    } else {
      if (is_first) sums_[position].add(cell);
      sums_[position].add(value);
      doubt = sums_[position].total(update_.value.type(), next, update_.is_injective);
    }
  }

 private:
  const tensor::Update& update_;
  Overwrites overwrites_;
  Array& cells_;
  std::vector<int64_t> visits_;
  std::vector<DoubtOfSum> sums_;
};

class Interpreter {
 public:
  Interpreter(const tensor::Function& function, const Arrays& arguments, const Trace* trace,
              std::optional<Overwrites> doubts)
      : function_(function),
        trace_(trace),
        doubts_(doubts),
        fixed_(bind_sizes(function, arguments)),
        arrays_(function.tensors.size()) {
    for (const Parameter& parameter : function.parameters) {
      if (parameter.kind != Parameter::Kind::Size) take_argument(parameter, arguments);
    }
  }

  Arrays run() {
    std::map<std::string, TensorId> outputs;
    for (const tensor::Result& result : function_.results) outputs[result.name] = result.tensor;
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind == Parameter::Kind::Inout) outputs[parameter.name] = parameter.updated;
    }
    std::set<TensorId> needed;
    for (const auto& [name, tensor] : outputs) needed.insert(tensor);
    run_all(schedule(function_.body, needed, trace_ != nullptr));

    Arrays results;
    for (const auto& [name, tensor] : outputs) results[name] = *arrays_[tensor];
    return results;
  }

 private:
  void take_argument(const Parameter& parameter, const Arrays& arguments) {
    const Type type = function_.tensors[parameter.tensor].type;
    const auto given = arguments.find(parameter.name);
    if (given == arguments.end()) {
      if (!parameter.default_value) {
        throw UserError(
            render_error(parameter.location, fmt::format("no value was given for `{}`", parameter.name)));
      }
      arrays_[parameter.tensor] =
          std::make_shared<Array>(scalar_array(type, scalar_of(parameter.default_value)));
    } else if (given->second.type != type) {
      throw UserError(
          render_error(parameter.location, fmt::format("`{}` holds {}, but must hold {}", parameter.name,
                                                       name_of(given->second.type), name_of(type))));
    } else {
      arrays_[parameter.tensor] = {std::shared_ptr<void>(), &given->second};  // borrowed
    }
  }

  void run_all(const std::vector<Scheduled>& steps) {
    for (const Scheduled& step : steps) {
      std::visit([this](const auto& statement) { run(statement); }, *step.statement);
      for (const TensorId tensor : step.last_uses) arrays_[tensor].reset();
    }
  }

  Context new_context() const { return {function_, fixed_, arrays_, doubts_.has_value()}; }

  Array& allocate(TensorId id) {
    const tensor::Tensor& tensor = function_.tensors[id];
    const auto array = std::make_shared<Array>(zeros(tensor.type, shape_of(tensor, fixed_)));
    if (doubts_) array->doubts.resize(element_count(*array));
    arrays_[id] = array;
    return *array;
  }

  void show(TensorId id, const tensor::Origin& origin) const {
    if (trace_ != nullptr && function_.tensors[id].is_named)
      (*trace_)(function_.tensors[id], origin, *arrays_[id]);
  }

  void run(const tensor::Definition& definition) {
    Context context = new_context();
    Filler(context, definition, {}, allocate(definition.tensor)).fill({});
    show(definition.tensor, definition.origin);
  }

  void run(const tensor::Update& update) {
    const Type value_type = update.value.type();
    Array cells = converted(*arrays_[update.base], working_type(update));
    const size_t rank = cells.shape.size();
    std::vector<Value> values = update.subscripts;
    values.insert(values.end(), {update.condition, update.value});

    Context context = new_context();
    Nest nest(context, {}, update.ranges, values);
    std::optional<UpdateDoubts> doubts;
    if (doubts_) doubts.emplace(update, *doubts_, cells);
    bool are_cells_certain = true;  // which ones it updates
    nest.for_each_point([&] {
      if (doubts) are_cells_certain &= nest.doubt(rank).is_certain();
      if (nest.result(rank).integer == 0) return;
      int64_t position = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        if (doubts) are_cells_certain &= nest.doubt(axis).is_certain();
        const int64_t subscript = nest.result(axis).integer;
        if (subscript < 0 || subscript >= cells.shape[axis]) {
          throw InternalError(
              fmt::format("`{}` writes at the unchecked subscript {}", update.origin.text, subscript));
        }
        position = position * cells.shape[axis] + subscript;
      }
      const Scalar& value = nest.result(rank + 1);
      const Scalar next = update.combine == Combine::Overwrite
                              ? value
                              : compute(op_of(update.combine), cells.type, get(cells, position), value);
      if (doubts) doubts->combine(position, {value, nest.doubt(rank + 1)}, next);
      set(cells, position, next);
    });
    if (!are_cells_certain || !nest.had_certain_ranges()) std::ranges::fill(cells.doubts, kUnknown);
    for (const Type type : {value_type, function_.tensors[update.tensor].type}) {
      if (cells.type != type) cells = converted(cells, type);
    }
    arrays_[update.tensor] = std::make_shared<Array>(std::move(cells));
    show(update.tensor, update.origin);
  }

  void run(const tensor::Scan& scan) {
    std::vector<Value> scanned;
    std::vector<tensor::Range> ranges;
    std::vector<Value> positions;
    for (const tensor::Scan::Axis& axis : scan.axes) {
      scanned.push_back(tensor::index(axis.index));
      ranges.push_back({axis.index, tensor::index(0), tensor::index(axis.extent)});
      positions.push_back(tensor::index(axis.reverse ? axis.extent - 1 - axis.index : axis.index));
    }
    // Each definition has a context of its own, so that none sees a reduction remembered from before a write.
    std::deque<Context> contexts;
    std::deque<Filler> fillers;
    for (const tensor::Definition& definition : scan.definitions) {
      fillers.emplace_back(contexts.emplace_back(new_context()), definition, scanned,
                           allocate(definition.tensor));
    }
    Nest steps(contexts.emplace_back(new_context()), {}, ranges, positions);
    std::vector<int64_t> step(scanned.size());
    steps.for_each_point([&] {
      for (size_t i = 0; i < step.size(); ++i) step[i] = steps.result(i).integer;
      for (Filler& filler : fillers) filler.fill(step);
    });
    for (const tensor::Definition& definition : scan.definitions) show(definition.tensor, definition.origin);
  }

  void run(const tensor::Repeat& repeat) {
    // What comes from outside is needed in every round.
    std::set<TensorId> needed;
    for (size_t id = 0; id < arrays_.size(); ++id) {
      if (arrays_[id]) needed.insert(static_cast<TensorId>(id));
    }
    std::vector<std::shared_ptr<const Array>> state;
    for (const tensor::Repeat::Carried& carried : repeat.carried) {
      needed.insert(carried.next);
      state.push_back(arrays_[carried.initial]);
    }
    const std::vector<Scheduled> body = schedule(repeat.body, needed, trace_ != nullptr);

    bool are_rounds_certain = true;
    const auto evaluate = [&](Value value) {
      Context context = new_context();
      const Doubted result = evaluate_once(context, value);
      are_rounds_certain &= result.doubt.is_certain();
      return result.value;
    };
    const int64_t end = evaluate(repeat.range.end).integer;
    for (int64_t round = evaluate(repeat.range.begin).integer; round < end; ++round) {
      fixed_[repeat.range.index] = round;
      for (size_t i = 0; i < state.size(); ++i) arrays_[repeat.carried[i].current] = state[i];
      if (evaluate(repeat.condition).integer == 0) break;
      run_all(body);
      for (size_t i = 0; i < state.size(); ++i) state[i] = arrays_[repeat.carried[i].next];
    }
    fixed_.erase(repeat.range.index);
    for (size_t i = 0; i < state.size(); ++i) {
      if (!are_rounds_certain) {
        Array unknown = *state[i];
        unknown.doubts.assign(element_count(unknown), kUnknown);
        state[i] = std::make_shared<Array>(std::move(unknown));
      }
      arrays_[repeat.carried[i].final] = state[i];
    }
  }

  const tensor::Function& function_;
  const Trace* trace_;
  std::optional<Overwrites> doubts_;
  Sizes fixed_;
  std::vector<std::shared_ptr<const Array>> arrays_;
};

}  // namespace

Arrays run(const tensor::Function& function, const Arrays& arguments, const Trace* trace) {
  return Interpreter(function, arguments, trace, std::nullopt).run();
}

Arrays run_with_doubts(const tensor::Function& function, const Arrays& arguments, Overwrites overwrites) {
  return Interpreter(function, arguments, nullptr, overwrites).run();
}

}  // namespace tdslc::interpret
