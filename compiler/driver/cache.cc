#include "compiler/driver/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>

#include "compiler/driver/failure.h"
#include "compiler/driver/files.h"

namespace tdslc::driver {
namespace {

namespace fs = std::filesystem;

// Written last, so it also shows that the folder is complete.
constexpr std::string_view kManifest = "manifest";
// Reading a precompiled header would slow every build, so its time of change stands for its contents.
constexpr uintmax_t kLargestDigested = 16 << 20;

std::string cache_root() {
  for (const auto& [variable, below] :
       {std::pair{"TDSL_CACHE", ""}, {"XDG_CACHE_HOME", "/tdsl"}, {"HOME", "/.cache/tdsl"}}) {
    const char* folder = std::getenv(variable);
    if (folder && *folder) return absolute_path(std::string(folder) + below);
  }
  fail("there is no folder for builds: set TDSL_CACHE or HOME");
}

std::string manifest_of(const std::string& folder) {
  std::set<std::string> lines;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file() || entry.path().filename() == kManifest) continue;
    const uintmax_t size = entry.file_size();
    const std::string contents = size > kLargestDigested
                                     ? std::to_string(entry.last_write_time().time_since_epoch().count())
                                     : digest(read_file(entry.path().string()));
    lines.insert(fmt::format("{} {} {}\n", entry.path().lexically_relative(folder).string(), size, contents));
  }
  return fmt::to_string(fmt::join(lines, ""));
}

// The system releases it however the process ends.
class Lock {
 public:
  explicit Lock(const std::string& path)
      : descriptor_(open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0 || flock(descriptor_, LOCK_EX) != 0) {
      fail(fmt::format("cannot lock {}: {}\nTDSL_CACHE chooses another folder for builds", path,
                       std::strerror(errno)));
    }
  }
  Lock(const Lock&) = delete;
  ~Lock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(text));
}

std::string cached_folder(std::string_view kind, std::string_view key,
                          const std::function<void(const std::string& folder)>& fill) {
  const std::string root = cache_root();
  make_folders(root);
  const std::string folder = fmt::format("{}/{}-{}", root, kind, digest(key));
  const std::string manifest = fmt::format("{}/{}", folder, kManifest);
  const Lock lock(folder + ".lock");
  if (file_exists(manifest) && read_file(manifest) == manifest_of(folder)) return folder;
  remove_tree(folder);
  make_folders(folder);
  fill(folder);
  write_files(folder, {{std::string(kManifest), manifest_of(folder)}});
  return folder;
}

}  // namespace tdslc::driver
