// Folders of build products, kept between runs and shared safely between processes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tdslc::driver {

// 16 hexadecimal digits.
std::string digest(std::string_view text);

// The absolute path of the folder for `key`, which `fill` first fills unless a run has finished doing so.
// A folder whose files have changed since then is filled again.
std::string cached_folder(std::string_view kind, std::string_view key,
                          const std::function<void(const std::string& folder)>& fill);

}  // namespace tdslc::driver
