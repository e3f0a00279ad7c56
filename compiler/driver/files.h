// Reading files, and writing them whole or not at all. Failures are UserErrors that name the path.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tdslc::driver {

// Relative path to contents.
using Files = std::map<std::string, std::string>;

// Stops soon after it has more than `most` bytes.
std::string read_file(const std::string& path, size_t most = SIZE_MAX);
bool file_exists(const std::string& path);
void make_folders(const std::string& path);
void remove_tree(const std::string& path);
std::string absolute_path(const std::string& path);
// "dense" for "a/dense.tdsl".
std::string stem_of(const std::string& path);

// Every file is written in full under a temporary name before any takes its own.
void write_files(const std::string& folder, const Files& files);
// The same for one file, which keeps its permissions and the symbolic links to it.
void replace_file(const std::string& path, std::string_view contents);

}  // namespace tdslc::driver
