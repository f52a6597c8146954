// An input is one GGUF file, or the shards of one.
#include "formats/gguf.h"
#include "use_tensors.h"
#include "use_vocabulary.h"

void quern::fuzz::try_input(std::string_view input) {
  const std::vector<std::string_view> shards = split_parts(input);
  Path last;
  for (size_t number = 1; const std::string_view shard : shards) {
    last = write_file(fmt::format("model-{:05}-of-{:05}.gguf", number++, shards.size()), shard);
  }
  const auto source = open_gguf(last);
  use_tensors(*source);
  const Metadata& metadata = source->metadata();
  for (const auto& [key, value] : metadata.entries()) require(metadata.find(key) == &value, "a key is found");
  use_vocabulary(vocabulary_from_gguf(metadata, {}));
}
