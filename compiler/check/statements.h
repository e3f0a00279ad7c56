// Checks statements in order, and goes on after an error.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// Checks a function of tensors whose parameters are bound, and gives its results. If it has errors, they
// have been reported when this fails.
std::vector<Operand> check_body(Builder& builder, Frame& frame);

// Reports each statement's error, and says whether there was none.
bool check_block(Builder& builder, Frame& frame, std::span<const syntax::Statement> block);

// The names that a statement assigns to or passes as inout arguments, in its body too.
std::vector<std::string> names_written(const Module& module, const syntax::Statement& statement);

}  // namespace tdslc::check
