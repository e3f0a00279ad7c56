// What the fuzz targets share.
#pragma once

#include <string>
#include <string_view>

namespace tdslc::fuzz {

// Each target defines it. A UserError is the right answer to bad input; any other exception is a fault.
void try_input(std::string_view input);

// The path of a file in memory that holds `contents` until the next call.
std::string file_with(std::string_view contents);

// Ends the run with a fault unless the property holds.
void require(bool holds, const char* property);

}  // namespace tdslc::fuzz
