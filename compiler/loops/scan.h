// What the lowerings of the Scan family share.
#pragma once

#include "compiler/loops/domain.h"

namespace tdslc::loops {

// Runs every step in order, in parallel over the lanes at which `condition` holds. `initial` gives each
// output's state before the first step, for a scan that goes on from where another stopped.
void launch_serial_scan(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role,
                        Value condition = tensor::boolean(true), const Values& initial = {});

// Adds the variants that cut a scan into chunks, if its step is associative.
void lower_chunked_scan(ChoiceBuilder& choice, const plan::Kernel& kernel);

}  // namespace tdslc::loops
