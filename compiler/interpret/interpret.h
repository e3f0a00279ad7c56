// The reference: naive loops over Tensor IR. Sums are kept in extra precision, and every other operation is
// rounded to its own type.
#pragma once

#include <functional>

#include "compiler/interpret/array.h"
#include "compiler/tensor/function.h"

namespace tdslc::interpret {

// Is shown each named local as its statement ends, every version and every round of it.
using Trace =
    std::function<void(const tensor::Tensor& local, const tensor::Origin& origin, const Array& value)>;

// Gives the results and the inouts. Each argument has its parameter's type; a scalar with a default may be
// left out. Throws UserError where an entry check fails or a subscript is out of range. Statements that reach
// no result are skipped, unless there is a trace.
Arrays run(const tensor::Function& function, const Arrays& arguments, const Trace* trace = nullptr);

// Which of several overwrites of one cell may win.
enum class Overwrites : uint8_t { Any, Last };

// The same, with the doubt of each cell.
Arrays run_with_doubts(const tensor::Function& function, const Arrays& arguments, Overwrites overwrites);

}  // namespace tdslc::interpret
