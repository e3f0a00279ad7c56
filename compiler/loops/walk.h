// Visits to the parts of Loop IR statements.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "compiler/loops/kernel.h"

namespace tdslc::loops {

// What one statement holds, without what is in its blocks.
struct Parts {
  std::vector<Value*> values;
  std::vector<sym::Expr*> exprs;
  std::vector<Block*> blocks;
  std::vector<int> reads, writes;       // memories
  std::vector<int> assigned;            // mutable variables that it changes
  std::optional<int> defined_variable;  // by a statement that does nothing else
  std::optional<sym::Expr> defined_index;
};
Parts parts_of(Statement& statement);

// Every statement, outer ones first. The parts are not to be changed through this.
void for_each_statement(const Block& block, const std::function<void(const Statement&, const Parts&)>& visit);

// The sym variables in a value's Index nodes.
void add_variables(Value value, std::set<sym::Expr>& variables);
// Those in a statement's values and expressions.
void add_variables(const Parts& parts, std::set<sym::Expr>& variables);

// What a kernel takes from the host.
struct Interface {
  std::set<sym::Expr> numbers;
  std::set<int> memories;  // every one that it touches
  std::set<int> written;
};
Interface interface_of(const Kernel& kernel);

// Removes what is not used, and folds temporaries that are used once into their use.
void tidy(Kernel& kernel);

}  // namespace tdslc::loops
