#include "compiler/driver/data_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "compiler/driver/failure.h"
#include "runtime/npy.h"

namespace tdslc::driver {
namespace {

constexpr uint64_t kLongestHeader = 100'000'000;  // the format's own limit

char npy_kind(Type type) { return type == Type::Bool ? 'b' : name_of(type).front(); }

class Safetensors {
 public:
  explicit Safetensors(const std::string& path)
      : path_(path), file_(std::fopen(path.c_str(), "rb"), std::fclose) {
    struct stat status{};
    if (!file_ || fstat(fileno(file_.get()), &status) != 0) refuse(std::strerror(errno));
    size_ = status.st_size;
    uint64_t length = 0;
    read(0, &length, sizeof length);
    if (length > kLongestHeader || sizeof length + length > size_)
      refuse("is not a safetensors file, or is cut short");
    std::string text(length, ' ');
    read(sizeof length, text.data(), length);
    data_start_ = sizeof length + length;
    header_ = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!header_.is_object()) refuse("is not a safetensors file: its header is no JSON object");
    header_.erase("__metadata__");
  }

  Array tensor(const std::string& key) {
    if (!header_.contains(key)) refuse_key(key);
    const nlohmann::json& entry = header_[key];
    if (!entry.contains("dtype") || !entry["dtype"].is_string()) damaged(key);
    Array array{type_for(key, entry["dtype"]), counts(key, "shape")};
    const std::vector<int64_t> offsets = counts(key, "data_offsets");
    if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes_for(array.type, array.shape)) damaged(key);
    if (static_cast<uint64_t>(offsets[1]) > size_ - data_start_)
      refuse(fmt::format("is cut short inside '{}'", key));
    array.bytes.resize(offsets[1] - offsets[0]);
    read(data_start_ + offsets[0], array.bytes.data(), array.bytes.size());
    if (array.type == Type::Bool) {
      for (std::byte& byte : array.bytes) byte = static_cast<std::byte>(byte != std::byte{0});
    }
    return array;
  }

 private:
  void read(uint64_t offset, void* into, size_t count) {
    if (count == 0) return;
    if (fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
        std::fread(into, 1, count, file_.get()) != count) {
      refuse(std::feof(file_.get()) ? "is not a safetensors file, or is cut short" : std::strerror(errno));
    }
  }

  std::vector<int64_t> counts(const std::string& key, const char* field) {
    const nlohmann::json& list = header_[key][field];
    if (!list.is_array()) damaged(key);
    std::vector<int64_t> values;
    for (const nlohmann::json& value : list) {
      if (!value.is_number_unsigned() || value.get<int64_t>() < 0) damaged(key);
      values.push_back(value.get<int64_t>());
    }
    return values;
  }

  Type type_for(const std::string& key, const std::string& dtype) const {
    std::string name = dtype;
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const std::optional<Type> type = type_named(name);
    if (!type) refuse(fmt::format("'{}' has elements of type {}, which TDSL lacks", key, dtype));
    return *type;
  }

  // Lists the keys that begin most like the one asked for.
  [[noreturn]] void refuse_key(const std::string& key) const {
    std::vector<std::string> keys;
    for (const auto& item : header_.items()) keys.push_back(item.key());
    std::ranges::stable_sort(keys, std::greater(), [&](const std::string& each) {
      return each.ends_with(key) || key.ends_with(each) ? PTRDIFF_MAX
                                                        : std::ranges::mismatch(each, key).in2 - key.begin();
    });
    const size_t total = keys.size();
    keys.resize(std::min<size_t>(total, 6));
    refuse(
        fmt::format("{}; its {} tensors include {}",
                    key.empty() ? "choose a tensor, as FILE.safetensors:KEY" : "has no tensor '" + key + "'",
                    total, fmt::join(keys, ", ")));
  }

  [[noreturn]] void damaged(const std::string& key) const {
    refuse(fmt::format("the entry for '{}' is damaged", key));
  }
  [[noreturn]] void refuse(const std::string& problem) const { fail(path_ + ": " + problem); }

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  uint64_t size_ = 0, data_start_ = 0;
  nlohmann::json header_;
};

}  // namespace

Array read_npy(const std::string& path) {
  try {
    tdsl::npy::Data data = tdsl::npy::read(path);
    const std::string name =
        data.kind == 'b' ? "bool" : fmt::format("{}{}", data.kind, 8 * data.element_bytes);
    return {type_named(name).value(), std::move(data.shape), std::move(data.bytes)};
  } catch (const tdsl::npy::Error& error) {
    fail(error.what());
  }
}

Array read_safetensor(const std::string& path, const std::string& key) {
  return Safetensors(path).tensor(key);
}

std::string npy_contents(const Array& array) {
  if (array.type == Type::BF16) return npy_contents(interpret::converted(array, Type::F32));
  return tdsl::npy::header(npy_kind(array.type), bytes_of(array.type), array.shape)
      .append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

}  // namespace tdslc::driver
