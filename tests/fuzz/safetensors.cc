#include <algorithm>
#include <cstdint>
#include <cstring>

#include "compiler/driver/data_files.h"
#include "tests/fuzz/target.h"

// The input is a key, a line break, and a file. Where the file's first byte is 0, its header ends at the
// next line break and its length is filled in, so that most mutations get past that test.
void tdslc::fuzz::try_safetensors(std::string_view input) {
  const std::string key(input.substr(0, input.find('\n')));
  std::string file(input.substr(std::min(key.size() + 1, input.size())));
  if (const size_t end = file.find('\n', 8); end != std::string::npos && file[0] == 0) {
    const uint64_t length = end - 7;
    std::memcpy(file.data(), &length, sizeof length);
  }
  const driver::Array array = driver::read_safetensor(file_with(file), key);
  require(std::ssize(array.bytes) == driver::bytes_for(array.type, array.shape), "the data fills the shape");
}
