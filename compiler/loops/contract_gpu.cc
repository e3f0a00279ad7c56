// The variants of a contraction on a GPU, best first.
#include "compiler/loops/contract_gpu.h"

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/reduce_gpu.h"

namespace tdslc::loops {

namespace {

using gpu::Problem;
using gpu::Sizes;
using Strides = ChoiceBuilder::Strides;

class Variants {
 public:
  Variants(ChoiceBuilder& choice, const plan::Kernel& kernel) : choice_(choice), kernel_(kernel) {
    const plan::Contraction& roles = *kernel.contraction;
    is_fixed_ = (count_points(kernel.axes) * count_points(roles.k)).constant().has_value();
  }

  void add_tensor_cores(Type element) {
    // Most of a tile may be empty and still beat the other units, least so for f64.
    const auto fewest_rows = [&](Strides strides) {
      return choice_.tile(element == Type::F64 ? 16 : strides == Strides::Contiguous ? 1 : 2, 2);
    };
    const int64_t fewest_cells = choice_.tile(element == Type::F64 ? 1024 : 2048, 16);
    const auto add_groups = [&](Strides strides, Sizes sizes) {
      add(strides, fewest_rows(strides), fewest_cells, [&](VariantBuilder& variant, const Problem& problem) {
        gpu::launch_group_products(variant, problem, element, sizes);
      });
    };
    if (element != Type::F64) {
      // The products that models make at every size are worth the code of more tiles.
      const plan::Contraction& roles = *kernel_.contraction;
      const bool has_more_tiles = !is_fixed_ && bytes_of(element) == 2 && roles.products.size() == 1 &&
                                  roles.batch.empty() && roles.m.size() == 1 && roles.n.size() == 1 &&
                                  roles.k.size() == 1;
      if (has_more_tiles) {
        gpu::lower_single_row(choice_, kernel_);
        add_groups(Strides::Contiguous, Sizes::Middle);
      }
      if (!is_fixed_) add_groups(Strides::Contiguous, Sizes::Large);
      // Where k has several axes it is long, so even a narrow product is bound by arithmetic.
      if (!is_fixed_ && kernel_.contraction->k.size() > 1) add_groups(Strides::Contiguous, Sizes::Tall);
      if (has_more_tiles) {
        add_groups(Strides::Contiguous, Sizes::Least);
        add_groups(Strides::Contiguous, Sizes::Few);
      }
      add_groups(Strides::Contiguous, Sizes::Any);
      if (!is_fixed_) add_groups(Strides::Any, Sizes::Large);
    }
    // Copying both operands' windows and then splitting k would be four launches, for what the warpgroups
    // leave.
    const bool is_worth_copies = is_fixed_ || element == Type::F64 || kernel_.contraction->k.size() == 1;
    for (const Strides strides : {Strides::Contiguous, Strides::Any}) {
      if (strides == Strides::Any && !is_worth_copies) continue;
      add(strides, fewest_rows(strides), fewest_cells, [&](VariantBuilder& variant, const Problem& problem) {
        gpu::launch_warp_products(variant, problem, element);
      });
    }
  }

  void add_f32_in_pieces() { add(Strides::Contiguous, 2, 0, gpu::launch_f32_in_pieces); }

  void add_register_tiles(Strides strides, Sizes sizes) {
    add(strides, choice_.tile(6, 2), 0, [&](VariantBuilder& variant, const Problem& problem) {
      gpu::launch_register_tiles(variant, problem, sizes);
    });
  }

  bool is_fixed() const { return is_fixed_; }

 private:
  void add(Strides strides, int64_t fewest_rows, int64_t fewest_cells,
           const std::function<void(VariantBuilder&, const Problem&)>& launch) {
    choice_.add(strides, [&](VariantBuilder& variant) {
      const sym::Expr m = count_points(kernel_.contraction->m);
      const sym::Expr n = count_points(kernel_.contraction->n);
      for (const Value is_thick :
           {at_most(fewest_rows, m), at_most(fewest_rows, n), at_most(fewest_cells, m * n),
            at_most(1, count_points(kernel_.contraction->k) * count_points(kernel_.contraction->batch))}) {
        if (!variant.is_possible(is_thick)) return variant.decline();
      }
      variant.assume_at_most(fewest_rows, m);
      variant.assume_at_most(fewest_rows, n);
      variant.assume_at_most(fewest_cells, m * n);
      launch(variant, gpu::make_problem(variant, kernel_));
    });
  }

  ChoiceBuilder& choice_;
  const plan::Kernel& kernel_;
  bool is_fixed_ = false;
};

}  // namespace

void lower_contract_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  // A guard may be all that keeps an operand's reads in bounds.
  const auto is_guarded = [](const plan::Contraction::Product& product) {
    return !product.reduction.guard().is(1);
  };
  if (std::ranges::any_of(kernel.contraction->products, is_guarded)) return;

  Variants variants(choice, kernel);
  const std::optional<Type> element =
      choice.is_cuda() ? gpu::tensor_core_type(*kernel.contraction) : std::nullopt;
  if (element) variants.add_tensor_cores(*element);
  if (choice.is_cuda() && !element && gpu::is_f32_product(*kernel.contraction)) variants.add_f32_in_pieces();
  if (variants.is_fixed()) {
    if (!element || count_points(kernel.contraction->m).constant() < 64 ||
        count_points(kernel.contraction->n).constant() < 64) {
      variants.add_register_tiles(Strides::Contiguous, Sizes::Any);
    }
  } else if (!element) {
    variants.add_register_tiles(Strides::Contiguous, Sizes::Large);
    variants.add_register_tiles(Strides::Any, Sizes::Large);
  }
  variants.add_register_tiles(Strides::Any, Sizes::Any);
}

}  // namespace tdslc::loops
