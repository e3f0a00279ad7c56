#include "compiler/driver/data_files.h"
#include "tests/fuzz/target.h"

void tdslc::fuzz::try_npy(std::string_view input) {
  const driver::Array array = driver::read_npy(file_with(input));
  require(std::ssize(array.bytes) == driver::bytes_for(array.type, array.shape), "the data fills the shape");
  const driver::Array again = driver::read_npy(file_with(driver::npy_contents(array)));
  require(again.type == array.type && again.shape == array.shape && again.bytes == array.bytes,
          "what is written reads back");
}
