// import_tool FOLDER OUTPUT: writes a Hugging Face folder's GGUF view to a file.
#include <cstdio>

#include "base/error.h"
#include "formats/gguf_writer.h"
#include "import/import.h"

int main(int argc, char** argv) {
  using namespace quern;
  if (argc != 3) return 2;
  try {
    write_gguf(*import_folder(path_from_utf8(argv[1])), path_from_utf8(argv[2]), 2, {});
    return 0;
  } catch (...) {
    std::fputs(current_error().what(), stderr);
    return 1;
  }
}
