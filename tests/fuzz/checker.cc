#include <algorithm>
#include <filesystem>
#include <map>

#include "compiler/check/check.h"
#include "compiler/driver/files.h"
#include "compiler/tensor/print.h"
#include "compiler/tensor/verify.h"
#include "tests/fuzz/target.h"

namespace tdslc::fuzz {
namespace {

std::optional<std::string_view> standard_module(std::string_view name) {
  static const auto modules = [] {
    std::map<std::string, std::string, std::less<>> texts;
    for (const auto& file : std::filesystem::directory_iterator("stdlib/std"))
      texts["std." + file.path().stem().string()] = driver::read_file(file.path());
    return texts;
  }();
  const auto found = modules.find(name);
  return found == modules.end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

}  // namespace

void try_checker(std::string_view input) {
  // A folder that holds no modules.
  const check::Checked checked =
      check::check_text("tests/fuzz/input.tdsl", std::string(input), {.standard_module = standard_module});
  for (const tensor::Function& function : checked.exports) {
    tensor::verify(function);
    require(!tensor::to_tdsl(function).empty(), "an export can be printed");
  }
}

}  // namespace tdslc::fuzz
