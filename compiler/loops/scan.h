// What the lowerings of the Scan family share.
#pragma once

#include "compiler/loops/domain.h"

namespace tdslc::loops {

// Runs every step in order, in parallel over the lanes at which `condition` holds.
void launch_serial_scan(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role,
                        Value condition = tensor::boolean(true));

// Adds the variants that cut a scan into chunks, if its step is associative.
void lower_chunked_scan(ChoiceBuilder& choice, const plan::Kernel& kernel);

}  // namespace tdslc::loops
