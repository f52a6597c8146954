// An input is one safetensors file, or an index and the shards that it calls "1", "2" and so on.
#include "formats/safetensors.h"
#include "use_tensors.h"

namespace {

// Few edits of a header would keep its length right, so a file may be given as a line of JSON and the data.
std::string with_length(std::string_view file) {
  if (!file.starts_with('{')) return std::string(file);
  const uint64_t length = std::min(file.find('\n'), file.size() - 1) + 1;
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(file);
}

}  // namespace

void quern::fuzz::try_input(std::string_view input) {
  const std::vector<std::string_view> parts = split_parts(input);
  if (parts.size() == 1) {
    write_file("model.safetensors", with_length(input));
  } else {
    write_file("model.safetensors.index.json", parts[0]);
    for (size_t i = 1; i < parts.size(); ++i) write_file(std::to_string(i), with_length(parts[i]));
  }
  use_tensors(*open_safetensors(folder()));
  require(!safetensors_files(folder()).empty(), "a model has files");
}
