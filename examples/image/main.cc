// image OUTPUT.ppm [INPUT.npy]: draws a cartoon of an array of height x width x 3 bytes, or of a made-up
// scene.
#include <fstream>
#include <iostream>

#include "picture.tdsl.h"
#include "runtime/tensor.h"

using Image = tdsl::Tensor<uint8_t, 3>;

Image made_up_scene() {
  Image image({480, 640, 3});
  tdsl::check(picture::scene(tdsl::Cpu{}, image.extent(0), image.extent(1), image));
  return image;
}

void save_ppm(const Image& image, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << image.extent(1) << ' ' << image.extent(0) << "\n255\n";
  file.write(reinterpret_cast<const char*>(image.data()), image.size());
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) {
    std::cerr << "usage: image OUTPUT.ppm [INPUT.npy]\n";
    return 2;
  }
  const Image image = argc == 3 ? Image::load(argv[2]) : made_up_scene();
  Image drawn(image.extents());
  tdsl::check(picture::cartoon(tdsl::Cpu{}, image, drawn));
  save_ppm(drawn, argv[1]);
  std::cout << "wrote " << argv[1] << "\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
