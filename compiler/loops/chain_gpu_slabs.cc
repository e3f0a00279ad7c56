#include "compiler/loops/chain_gpu_slabs.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/loops/contract_gpu.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;
using gpu::Boxes;

namespace {

constexpr int64_t kSharedSlabs = 28;
constexpr int64_t kMostStages = 4;

// A thread's registers for tiles, where a block has two warpgroups or three.
constexpr int64_t kCellsOfTwo = 200, kCellsOfThree = 128;

int64_t count_cells(const GroupShape& shape, int64_t products) {
  const int64_t weights = shape.overlaps ? shape.column_slabs * kSlabCells / 2 : 0;
  return std::max(std::ssize(shape.depth_slabs), products) * shape.column_slabs * kSlabCells +
         products * (shape.width_slabs * kSlabCells + weights);
}

// Gives the rings what shared memory there is, or says that it is too little.
bool choose_stages(GroupShape& shape, int64_t products) {
  const int64_t depth = std::reduce(shape.depth_slabs.begin(), shape.depth_slabs.end());
  const int64_t rows = shape.groups * depth;
  const int64_t stage =
      shape.column_slabs * (depth + products * shape.width_slabs) + (shape.is_deep ? rows : 0);
  shape.row_stages = shape.is_deep ? 0 : 2 * rows + 2 * stage <= kSharedSlabs ? 2 : 1;
  shape.stages = std::min(kMostStages, (kSharedSlabs - shape.row_stages * rows) / stage);
  return shape.stages >= 2;
}

std::optional<SlabSource> in_place(VariantBuilder& variant, const Problem& problem, Value read,
                                   const plan::Axis& side, const plan::Axis& k, int64_t lines = kSlabRows) {
  if (read.op() != Op::Read || read.subscripts().empty() || read.has_checks()) return std::nullopt;
  SlabSource source{.runs_along_k = !read.subscripts().back().uses(side.index), .lines = lines};
  // A subscript that is the same for a whole box, such as a group of heads, is an axis of the map as it is.
  Axes others = problem.batch;
  Values subscripts(read.subscripts().begin(), read.subscripts().end());
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const auto expr = subscripts[axis].as_index();
    const auto is_linear = [&](const plan::Axis& batch) {
      return sym::linear_in(*expr, batch.index).has_value();
    };
    if (subscripts[axis].uses(side.index) || subscripts[axis].uses(k.index) ||
        (expr && std::ranges::all_of(problem.batch, is_linear))) {
      continue;
    }
    others.push_back(
        {sym::Expr::new_index("at"), variant.program().plan.function.tensors[read.id()].shape[axis]});
    source.subscripts[others.back().index] = std::exchange(subscripts[axis], index(others.back().index));
  }
  const Boxes line = Boxes::along_last({source.runs_along_k ? k : side}, kSlabRows);
  const Boxes across = Boxes::along_last({source.runs_along_k ? side : k}, lines);
  const auto access = gpu::as_box_access(variant, read.id(), subscripts, read.guard(), line, across, others);
  if (!access) return std::nullopt;
  source.access = *access;
  return source;
}

// The divisor in a subscript `column % length`, unless that is the last.
std::optional<sym::Expr> page_length(Value read, sym::Expr column) {
  for (const Value subscript : read.subscripts().first(read.subscripts().size() - 1)) {
    const sym::Atom* atom = subscript.as_index() ? subscript.index().atom() : nullptr;
    if (atom != nullptr && atom->kind == sym::Atom::Kind::Mod && atom->left == column &&
        !atom->right.uses_indices())
      return atom->right;
  }
  return std::nullopt;
}

// A read such as `x[table[column // length], column % length, inner]`, in which a box lies within one page.
std::optional<SlabSource> in_pages(VariantBuilder& variant, const Problem& problem, Value value,
                                   plan::Axis side, plan::Axis k) {
  constexpr int64_t kFewestLines = 8;  // the period of the swizzle
  constexpr int64_t kUsualLines = 16;
  const sym::Expr column = problem.column.index;
  const sym::Expr inner = k.index == column ? side.index : k.index;
  Value read = value;
  Value checks = boolean(true);
  for (; read.op() == Op::Checked; read = read[0]) checks = checked(checks, read[1], read[2], read.id());
  const auto length = read.op() == Op::Read && read.uses(column) && !read.subscripts().empty()
                          ? page_length(read, column)
                          : std::nullopt;
  if (!length || checks.uses(inner)) return std::nullopt;
  const int64_t lines = std::gcd(length->constant().value_or(kUsualLines), kSlabRows);
  const auto is_of_page = [&](Value part) {
    return !part.uses(inner) && std::ranges::all_of(postorder(part), [&](Value node) {
      return node.op() != Op::Index || !node.uses(column) || node.index() == sym::floordiv(column, *length);
    });
  };
  if (lines < kFewestLines || !is_of_page(read.guard())) return std::nullopt;

  // A page of -1 loads zeros, as must the columns past the last.
  const Value exists = less(column, problem.column.extent);
  const Value is_inside = both(exists, guarded(read.guard(), exists));
  const plan::Axis line = {sym::Expr::new_index("line"), *length};
  const Value in_page = index(sym::mod(column, *length));
  Values subscripts(read.subscripts().begin(), read.subscripts().end());
  if (std::ranges::count(subscripts, in_page) > 1) return std::nullopt;
  bool has_page = false;
  for (Value& subscript : subscripts) {
    if (subscript == in_page) {
      subscript = index(line.index);
    } else if (subscript.uses(column)) {
      if (!is_of_page(subscript)) return std::nullopt;
      subscript = select(is_inside, guarded(subscript, exists), index(-1));
      has_page = true;
    }
  }
  (k.index == column ? k : side) = line;
  auto source = in_place(variant, problem, tensor::read(read.id(), read.type(), subscripts), side, k, lines);
  if (!source || !has_page) return std::nullopt;
  for (const sym::Expr size : {*length, problem.column.extent}) {
    source->access.conditions.push_back(equal(sym::mod(size, lines), 0));
    if (!variant.is_possible(source->access.conditions.back())) return std::nullopt;
  }
  source->subscripts[line.index] = in_page;
  source->is_outside = both(exists, negated(is_inside));
  source->checks = checks;
  return source;
}

// As [batch][row or column][depth or width], with each line starting on 16 bytes.
Value packed(VariantBuilder& variant, const Problem& problem, Value value, const plan::Axis& outer,
             const plan::Axis& inner) {
  plan::Kernel kernel{.family = plan::Family::Map};
  std::ranges::copy_if(problem.batch, std::back_inserter(kernel.axes),
                       [&](const plan::Axis& axis) { return value.uses(axis.index); });
  const std::vector<sym::Expr> cell = {gpu::flatten(kernel.axes), outer.index, inner.index};
  const std::string name = gpu::name_of_operand(variant, value);
  const TensorId copy =
      variant.temporary(name + "_packed", value.type(),
                        {count_points(kernel.axes), outer.extent, sym::ceildiv(inner.extent, 8) * 8});
  kernel.axes.insert(kernel.axes.end(), {outer, inner});
  kernel.outputs = {{copy, {index(cell[0]), index(cell[1]), index(cell[2])}, value}};
  launch_map_gpu(variant, kernel, "pack_" + name);
  return variant.read(copy, cell);
}

}  // namespace

std::optional<Type> tensor_core_type(const plan::Chain& chain) {
  Values values;
  for (const plan::Chain::Score& score : chain.scores) {
    if (!is_plain_product(score.term) || score.term.type() != Type::F32) return std::nullopt;
    values.insert(values.end(), {score.a, score.b});
  }
  for (const plan::Chain::Product& product : chain.products) {
    if (product.weight.type() != Type::F32) return std::nullopt;
    values.insert(values.end(), {product.weight, product.operand});
  }
  for (const Type element : {Type::BF16, Type::F16}) {
    if (!chain.scores.empty() &&
        std::ranges::all_of(values, [&](Value value) { return gpu::holds(element, value); }))
      return element;
  }
  return std::nullopt;
}

std::optional<GroupShape> choose_groups(VariantBuilder& variant, const Problem& problem, int64_t longest) {
  GroupShape shape{.is_deep = longest == 0};
  const auto slabs_of = [&](sym::Expr extent) {
    variant.assume_at_most(1, extent);
    if (shape.is_deep) return int64_t{1};
    variant.assume_at_most(extent, extent.constant() ? kLongestResident : longest);
    return (extent.constant().value_or(longest) + kSlabRows - 1) / kSlabRows;
  };
  for (const plan::Chain::Score& score : problem.scores)
    shape.depth_slabs.push_back(slabs_of(score.depth.extent));
  if (problem.width) shape.width_slabs = slabs_of(problem.width->extent);
  if (shape.is_deep && (problem.width || problem.scores.size() > 1)) return std::nullopt;

  const int64_t products = std::ssize(problem.operands);
  const int64_t row_slabs = (problem.row.extent.constant().value_or(1 << 20) + kSlabRows - 1) / kSlabRows;
  // Long arithmetic needs the registers that a third warpgroup would take.
  const bool is_light = problem.tangents.empty() && cost_of_point(problem.pass.terms()) < 16;
  const int64_t most_groups = variant.tile(variant.tuned("chain_warpgroups", is_light ? 3 : 2, {2, 3}), 2);
  const bool may_overlap = products > 0 && variant.tuned("chain_overlaps", 1, {0}) == 1;
  const int64_t most_slabs =
      variant.tile(variant.tuned("chain_column_slabs", shape.is_deep ? 4 : 2, {1, 2}), 1);
  for (shape.column_slabs = most_slabs; shape.column_slabs > 0; shape.column_slabs /= 2) {
    for (const bool overlaps : {may_overlap, false}) {
      shape.overlaps = overlaps;
      const int64_t cells = count_cells(shape, products);
      shape.groups =
          std::min({row_slabs, most_groups, int64_t{cells <= kCellsOfThree && !shape.is_deep ? 3 : 2}});
      if (cells <= kCellsOfTwo && shape.groups > 0 && choose_stages(shape, products)) return shape;
    }
  }
  return std::nullopt;
}

std::optional<SlabSource> slab_source(VariantBuilder& variant, const Problem& problem, Type element,
                                      Value value, const plan::Axis& side, const plan::Axis& k) {
  value = gpu::as_element(element, value);
  if (auto source = in_place(variant, problem, value, side, k)) return source;
  if (auto source = in_pages(variant, problem, value, side, k)) return source;
  const bool is_by_column = k.index == problem.column.index;
  return in_place(variant, problem,
                  packed(variant, problem, value, is_by_column ? k : side, is_by_column ? side : k), side, k);
}

}  // namespace tdslc::loops::chain
