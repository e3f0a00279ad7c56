// What the fuzz targets share.
#pragma once

#include <string>
#include <string_view>

namespace tdslc::fuzz {

// A UserError is the right answer to bad input; any other exception is a fault.
extern "C" {
void try_checker(std::string_view input);
void try_npy(std::string_view input);
void try_parser(std::string_view input);
void try_safetensors(std::string_view input);
void try_tuning(std::string_view input);
// The linker makes it one of those.
void try_input(std::string_view input);
}

// The path of a file in memory that holds `contents` until the next call.
std::string file_with(std::string_view contents);

// Ends the run with a fault unless the property holds.
void require(bool holds, const char* property);

}  // namespace tdslc::fuzz
