// Introduces indices and packs, and finds how many indices each pack stands for.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// The place where an index or a pack gets its name.
struct Introduced {
  const Expression* name = nullptr;  // a Name or a Ranged
  bool is_pack = false;
};

std::vector<Introduced> introduced_by_reduction(const Expression& reduction);

// The left side of a statement, which tells of its packs if the tensor's rank is known.
struct KnownRank {
  std::span<const Expression> subscripts;
  size_t rank = 0;
};

// Finds the lengths of the packs from the ranks of the tensors that they subscript in `scope`.
void find_pack_lengths(Context& context, std::span<const Introduced> introduced,
                       std::span<const Expression* const> scope,
                       std::optional<KnownRank> left = std::nullopt);

// The variables of an index or a pack, the same in both passes.
const std::vector<sym::Expr>& variables_of(Context& context, const Introduced& introduced);
// Brings the name into scope.
void bind_index(Context& context, const Introduced& introduced);

}  // namespace tdslc::check
