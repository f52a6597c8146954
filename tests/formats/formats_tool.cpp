// formats_tool INPUT OUTPUT: writes a GGUF file, or safetensors weights, as one GGUF file.
// formats_tool INPUT: prints the type of each tensor.
#include <cstdio>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"

int main(int argc, char** argv) {
  using namespace quern;
  if (argc != 2 && argc != 3) return 2;
  try {
    const Path input = path_from_utf8(argv[1]);
    const auto source = input.extension() == ".gguf" ? open_gguf(input) : open_safetensors(input);
    if (argc == 3) {
      write_gguf(*source, path_from_utf8(argv[2]), 2, {});
    } else {
      for (const TensorInfo& tensor : source->tensors()) std::puts(tensor.type_name.c_str());
    }
    return 0;
  } catch (...) {
    std::fputs(current_error().what(), stderr);
    return 1;
  }
}
