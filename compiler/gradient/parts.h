// Cuts statements into parts whose cotangents are each worth a tensor.
#pragma once

#include "compiler/gradient/writer.h"

namespace tdslc::gradient {

// Writes the statement, after a definition for each reduction in it and for each value that it broadcasts.
// Then the backward pass reads a reduction and does not repeat it, and sums over a broadcast once.
void write_in_parts(Writer& writer, tensor::Statement statement);

}  // namespace tdslc::gradient
