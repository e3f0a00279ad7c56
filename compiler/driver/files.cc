#include "compiler/driver/files.h"

#include <fmt/format.h>
#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

namespace fs = std::filesystem;

// Files under temporary names, which go away unless they are published. An interrupt waits meanwhile.
class Drafts {
 public:
  Drafts() {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&interrupts, signal);
    pthread_sigmask(SIG_BLOCK, &interrupts, &signals_);
  }

  ~Drafts() {
    for (const std::string& path : paths_) unlink(draft_of(path).c_str());
    pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  }

  void add(const std::string& path, std::string_view contents) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) fail(fmt::format("cannot write {}: it is a folder", path));
    paths_.push_back(path);
    std::FILE* file = std::fopen(draft_of(path).c_str(), "wb");
    const bool written = file && std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
    if (!file || std::fclose(file) != 0 || !written) cannot_write(path);
  }

  void publish() {
    for (const std::string& path : paths_) {
      if (std::rename(draft_of(path).c_str(), path.c_str()) != 0) cannot_write(path);
    }
    paths_.clear();
  }

  static std::string draft_of(const std::string& path) { return fmt::format("{}.{}.part", path, getpid()); }

 private:
  [[noreturn]] static void cannot_write(const std::string& path) {
    fail(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
  }

  std::vector<std::string> paths_;
  sigset_t signals_;
};

}  // namespace

std::string read_file(const std::string& path, size_t most) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string text;
  char buffer[1 << 16];
  while (const size_t count = file ? std::fread(buffer, 1, sizeof buffer, file.get()) : 0) {
    text.append(buffer, count);
    if (text.size() > most) break;
  }
  if (!file || std::ferror(file.get())) fail(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  return text;
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void make_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail(fmt::format("cannot make the folder {}: {}", path, error.message()));
}

void remove_tree(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

std::string absolute_path(const std::string& path) { return fs::absolute(path).string(); }

std::string stem_of(const std::string& path) { return fs::path(path).stem().string(); }

void write_files(const std::string& folder, const Files& files) {
  make_folders(folder);
  Drafts drafts;
  for (const auto& [name, contents] : files) {
    const fs::path path = fs::path(folder) / name;
    make_folders(path.parent_path().string());
    drafts.add(path.string(), contents);
  }
  drafts.publish();
}

void replace_file(const std::string& path, std::string_view contents) {
  std::error_code is_missing;
  const fs::path real = fs::canonical(path, is_missing);
  if (!is_missing && !fs::is_regular_file(real))
    fail(fmt::format("cannot write {}: it is no plain file", path));
  Drafts drafts;
  if (is_missing) {
    make_folders(fs::absolute(path).parent_path().string());
    drafts.add(path, contents);
  } else {
    drafts.add(real.string(), contents);
    fs::permissions(Drafts::draft_of(real.string()), fs::status(real).permissions(), is_missing);
  }
  drafts.publish();
}

}  // namespace tdslc::driver
