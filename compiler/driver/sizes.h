// The sizes at which an export is tested or timed.
#pragma once

#include <string>
#include <vector>

#include "compiler/driver/elements.h"
#include "compiler/driver/options.h"
#include "compiler/driver/survey.h"

namespace tdslc::driver {

// Those named by --size and --fix, and those that the given arguments' shapes determine.
SizeValues known_sizes(const tensor::Function& function, const Arrays& given, const Options& options);

// The others.
std::vector<sym::Expr> unknown_sizes(const tensor::Function& function, const SizeValues& known);

// Refuses sizes that fail the export's entry checks, before any input is drawn for them.
void require_valid(const tensor::Function& function, const SizeValues& sizes);

// The known sizes, which must be all, and valid.
SizeValues all_sizes(const tensor::Function& function, const Arrays& given, const Options& options);

// Completes `known` in several ways that pass the entry checks: with zeros, ones, primes, and neighbours of
// powers of two. Each is small enough for the reference.
std::vector<SizeValues> awkward_sizes(const tensor::Function& function, const SizeValues& known,
                                      uint64_t seed);

// "M=3,N=5"
std::string format_sizes(const SizeValues& sizes);

}  // namespace tdslc::driver
