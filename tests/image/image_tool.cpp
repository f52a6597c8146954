// image_tool FILE writes the decoded image as a PPM file.
// image_tool FILE HEIGHT WIDTH RESIZE_HEIGHT RESIZE_WIDTH CROP_MODE INTERPOLATION writes a model's input as
// floats.
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "image/decode.h"
#include "image/preprocessing.h"

using namespace quern;

namespace {

void write_ppm(const Image& image) {
  std::string pixels;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) pixels.append(reinterpret_cast<const char*>(image.at(x, y)), 3);
  }
  std::cout << "P6\n" << image.width << ' ' << image.height << "\n255\n" << pixels;
}

void write_input(const Image& image, const std::vector<std::string>& words) {
  const Preprocessing preprocessing = {
      std::stoi(words.at(1)),
      std::stoi(words.at(2)),
      std::stoi(words.at(3)),
      std::stoi(words.at(4)),
      words.at(5) == "center"   ? CropMode::center
      : words.at(5) == "squash" ? CropMode::squash
                                : CropMode::border,
      words.at(6) == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear,
      {0.485F, 0.456F, 0.406F},
      {0.229F, 0.224F, 0.225F}};
  std::vector<float> input(preprocessing.floats());
  preprocessing.apply(image, input);
  std::cout << std::string_view(reinterpret_cast<const char*>(input.data()), input.size() * sizeof(float));
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const Image image = decode_image(MappedFile::open(words.at(0))->text(), words.at(0));
  words.size() == 1 ? write_ppm(image) : write_input(image, words);
  return 0;
} catch (...) {
  std::cerr << current_error().what();
  return 1;
}
