// The steps from a list of assignments to TDSL, in order.
#pragma once

#include <optional>
#include <vector>

#include "compiler/lift/program.h"

namespace tdslc::lift {

// Gives each iteration its own copy of the locals that carry nothing to the next, or replaces them by their
// values.
void separate_locals(Program& program);
// Finds the axes and extents of what C has as pointers.
void infer_shapes(Program& program);
// Turns `a = a + b`, and the like, into assignments that combine.
void find_accumulations(Program& program);

// Gives each assignment loops of its own, as far as dependences allow. What is left of the loops is Repeats.
Steps distribute(Program& program);
// The assignment with its loops run all at once, where only those of `serial` stay round it. It must depend
// on no earlier iteration of the others, but by combining. Nothing, if TDSL has no words for it.
std::optional<Steps> on_whole_arrays(Program& program, Assignment assignment,
                                     const std::vector<Loop>& serial);

// Joins assignments to the same cells, replaces trivial locals by their values, and drops what nothing reads.
void forward_values(const Program& program, Steps& steps);
// Turns the Repeats in which each step has its own cells into Scans.
void find_scans(Program& program, Steps& steps);

}  // namespace tdslc::lift
