// NumPy's .npy format: versions 1 to 3, either byte order, row-major or column-major.
#pragma once

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tdsl::npy {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

// Its message starts with the file's path.
class Error : public std::runtime_error {
 public:
  Error(const std::string& path, const std::string& problem) : std::runtime_error(path + ": " + problem) {}
};

// Row-major, in the host's byte order.
struct Data {
  char kind = 'f';  // NumPy's: b, i, u, f or c
  int element_bytes = 4;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

namespace detail {

// The Python dictionary at the head of a file.
class Header {
 public:
  Header(const std::string& path, std::string_view text) : path_(path), rest_(text) {
    expect("{");
    int fields = 0;
    while (!accept("}")) {
      fields |= field();
      accept(",");
    }
    if (fields != 7) malformed();
  }

  std::string type;
  bool fortran_order = false;
  std::vector<int64_t> shape;

 private:
  int field() {
    const std::string key = quoted();
    expect(":");
    if (key == "descr") {
      if (accept("[")) throw Error(path_, "holds records with named fields, not plain numbers");
      type = quoted();
      return 1;
    }
    if (key == "fortran_order") {
      fortran_order = accept("True");
      if (!fortran_order) expect("False");
      return 2;
    }
    if (key != "shape") malformed();
    expect("(");
    for (shape.clear(); !accept(")"); accept(",")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) malformed();
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote long integers so
      shape.push_back(extent);
    }
    return 4;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
    if (rest_.substr(0, token.size()) != token) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  std::string quoted() {
    const char quote = accept("'") ? '\'' : (expect("\""), '"');
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) malformed();
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  [[noreturn]] void malformed() const { throw Error(path_, "its .npy header is damaged"); }

  const std::string& path_;
  std::string_view rest_;
};

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Grows as data arrives, so that a false length allocates no more than the file holds.
inline std::vector<std::byte> read_bytes(std::FILE* file, const std::string& path, size_t count) {
  std::vector<std::byte> bytes;
  while (bytes.size() < count) {
    const size_t have = bytes.size();
    const size_t wanted = std::min(count - have, std::max<size_t>(have, 1 << 20));
    bytes.resize(have + wanted);
    const size_t got = std::fread(bytes.data() + have, 1, wanted, file);
    if (std::ferror(file)) throw Error(path, std::strerror(errno));
    if (got < wanted) {
      bytes.resize(have + got);
      break;
    }
  }
  return bytes;
}

inline std::string read_header(std::FILE* file, const std::string& path) {
  const auto text = [&](size_t count) {
    const std::vector<std::byte> bytes = read_bytes(file, path, count);
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const std::string start = text(8);
  if (start.compare(0, 2, "PK") == 0)
    throw Error(path, "is a .npz or zip archive; save one array with np.save");
  if (start.size() < 8 || start.compare(0, 6, "\x93NUMPY") != 0) throw Error(path, "is not a .npy file");
  if (start[6] < 1 || start[6] > 3) {
    throw Error(path, "has .npy version " + std::to_string(start[6]) + "; versions 1 to 3 are known");
  }
  const std::string length_bytes = text(start[6] == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  std::string header = text(length);
  if (header.size() < length) throw Error(path, "is cut short inside its header");
  return header;
}

inline void parse_type(const std::string& path, const std::string& type, Data& data) {
  const bool has_order = type.find_first_of("<>|=") == 0;
  const std::string name = type.substr(has_order ? 1 : 0);
  for (const char* known :
       {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "f16", "c8", "c16", "c32"}) {
    if (name != known) continue;
    data.kind = name[0];
    data.element_bytes = std::stoi(name.substr(1));
    return;
  }
  throw Error(path, "holds elements of type '" + type + "', which are not numbers");
}

inline void to_row_major(Data& data) {
  const size_t rank = data.shape.size();
  std::vector<size_t> strides(rank, data.element_bytes);
  for (size_t axis = 1; axis < rank; ++axis) strides[axis] = strides[axis - 1] * data.shape[axis - 1];
  std::vector<std::byte> ordered(data.bytes.size());
  std::vector<int64_t> at(rank, 0);
  for (size_t to = 0, from = 0; to < ordered.size(); to += data.element_bytes) {
    std::memcpy(&ordered[to], &data.bytes[from], data.element_bytes);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++at[axis] < data.shape[axis]) break;
      from -= strides[axis] * at[axis];
      at[axis] = 0;
    }
  }
  data.bytes.swap(ordered);
}

// NumPy's longdouble is the host's.
inline void narrow_long_doubles(const std::string& path, Data& data) {
  if (sizeof(long double) != 16) throw Error(path, "holds 128-bit floats, which this machine lacks");
  for (size_t part = 0; part < data.bytes.size() / 16; ++part) {
    long double wide;
    std::memcpy(&wide, &data.bytes[part * 16], sizeof wide);
    const auto narrow = static_cast<double>(wide);
    std::memcpy(&data.bytes[part * 8], &narrow, 8);
  }
  data.bytes.resize(data.bytes.size() / 2);
  data.element_bytes /= 2;
}

}  // namespace detail

// Floats wider than 64 bits are rounded to 64.
inline Data read(const std::string& path) {
  const detail::File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw Error(path, std::strerror(errno));
  const detail::Header header(path, detail::read_header(file.get(), path));
  Data data;
  detail::parse_type(path, header.type, data);
  data.shape = header.shape;

  int64_t size = data.element_bytes;
  for (const int64_t extent : data.shape) {
    if (__builtin_mul_overflow(size, extent, &size)) throw Error(path, "its shape is too large");
  }
  data.bytes = detail::read_bytes(file.get(), path, size);
  if (static_cast<int64_t>(data.bytes.size()) < size) {
    throw Error(path, "is cut short: its shape needs " + std::to_string(size) +
                          " bytes of data, and it has " + std::to_string(data.bytes.size()));
  }
  if (std::fgetc(file.get()) != EOF) {
    throw Error(path, "has more data than its shape needs; a file must hold one array");
  }

  const int part_bytes = data.kind == 'c' ? data.element_bytes / 2 : data.element_bytes;
  if (header.type[0] == '>') {
    for (auto part = data.bytes.begin(); part != data.bytes.end(); part += part_bytes) {
      std::reverse(part, part + part_bytes);
    }
  }
  if (data.kind == 'b') {
    for (std::byte& byte : data.bytes) byte = static_cast<std::byte>(byte != std::byte{0});
  }
  if (part_bytes == 16) detail::narrow_long_doubles(path, data);
  if (header.fortran_order) detail::to_row_major(data);
  return data;
}

// What precedes the row-major elements in a file.
inline std::string header(char kind, int element_bytes, const std::vector<int64_t>& shape) {
  std::string text = std::string("{'descr': '") + (element_bytes == 1 ? '|' : '<') + kind +
                     std::to_string(element_bytes) + "', 'fortran_order': False, 'shape': (";
  for (size_t axis = 0; axis < shape.size(); ++axis) text += (axis ? ", " : "") + std::to_string(shape[axis]);
  text += shape.size() == 1 ? ",), }" : "), }";
  text.append(63 - (text.size() + 10) % 64, ' ').push_back('\n');
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(text.size() & 0xff) +
         static_cast<char>(text.size() >> 8) + text;
}

// The file appears whole or not at all.
inline void write(const std::string& path, const std::string& header, const void* elements, size_t bytes) {
  const std::string draft = path + ".part";
  std::FILE* file = std::fopen(draft.c_str(), "wb");
  if (!file) throw Error(path, std::strerror(errno));
  const bool written = std::fwrite(header.data(), 1, header.size(), file) == header.size() &&
                       std::fwrite(elements, 1, bytes, file) == bytes;
  if (std::fclose(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const Error error(path, std::strerror(errno));
  std::remove(draft.c_str());
  throw error;
}

}  // namespace tdsl::npy
