// The GPU's three kinds of contraction kernel. Each fills a variant, or declines it.
#pragma once

#include "compiler/loops/contract_gpu_problem.h"

namespace tdslc::loops::gpu {

// Which sizes a variant serves. Where all extents are known, Large and Any both choose the best tile for
// them.
enum class Sizes : uint8_t {
  Large,   // enough big tiles to fill the machine
  Middle,  // likewise, where tiles of three quarters the width fill their waves better
  Tall,    // likewise, with too few columns for those
  Least,   // so few cells that the smallest tiles are one wave
  Few,     // likewise for tiles of twice that width, with no shares of k
  Any,     // small tiles, and shares of k
};

// Any reducer, type and operands, in each thread's registers.
void launch_register_tiles(VariantBuilder& variant, Problem problem, Sizes sizes);

// Transposes into scratch the operands of which a tile would take a few bytes from each of many lines.
void pack_scattered(VariantBuilder& variant, Problem& problem);

// The rest are for sums of products on tensor cores.

// Whether `element` holds every value that this can have; and the value in that type.
bool holds(Type element, Value value);
Value as_element(Type element, Value value);
// The element type in which tensor cores can take all of a contraction's operands, exactly. F32 stands for
// tf32.
std::optional<Type> tensor_core_type(const plan::Contraction& contraction);
// An operand of each side, as places in the sides' lists.
using Factors = std::array<size_t, 2>;
Factors factors_of(const Problem& problem, const Problem::Product& product);

// What lets a kernel copy an operand, which is a Read of the element type, straight from its tensor.
using CanCopy = std::function<bool(const Problem&, size_t side, const Operand&)>;
// Makes every operand a Read that can be copied, if need be by first writing it to scratch with aligned rows.
void make_copyable(VariantBuilder& variant, Problem& problem, Type element, const CanCopy& can_copy);
bool is_packed(const VariantBuilder& variant, Value read);

// The subscripts in which a side's windows overlap, such as `2 * p + r`.
std::vector<sym::Expr> windows_in(const Problem& problem, size_t side);
std::optional<size_t> longest_outside_windows(const Problem& problem, const Axes& axes);
// Makes every operand a Read of a copy that has no cell twice, or says that it cannot.
bool copy_under_windows(VariantBuilder& variant, Problem& problem, Type element, bool can_transpose);

// A warp's products, fed by each thread's asynchronous copies: sm_80 and later.
void launch_warp_products(VariantBuilder& variant, Problem problem, Type element);
// Warpgroup products, fed by box copies from a producer warp, in persistent blocks: sm_90.
void launch_group_products(VariantBuilder& variant, Problem problem, Type element, Sizes sizes);

// Some products of one step that are added up on the tensor cores, then scaled and added to the one sum.
struct Round {
  double scale = 1;
  std::vector<Factors> products;
};
// As launch_group_products, for a problem whose terms are the rounds. Each step's small sums are rounded to
// nearest into the total, where tensor cores would truncate it again and again.
void launch_group_rounds(VariantBuilder& variant, Problem problem, Type element,
                         const std::vector<Round>& rounds);

// Whether the contraction is one sum of products of f32 values.
bool is_f32_product(const plan::Contraction& contraction);
// Splits each f32 into three bf16 pieces, and multiplies those on Hopper's tensor cores.
void launch_f32_in_pieces(VariantBuilder& variant, const Problem& problem);

}  // namespace tdslc::loops::gpu
