// An input is a folder's tokenizer files, in the order below. An empty part is a missing file.
#include <array>

#include "use_vocabulary.h"

void quern::fuzz::try_input(std::string_view input) {
  constexpr std::array names = {"tokenizer.json",
                                "tokenizer_config.json",
                                "special_tokens_map.json",
                                "generation_config.json",
                                "chat_template.jinja",
                                "tokenizer.model",
                                "vocab.txt",
                                "added_tokens.json",
                                "config.json"};
  const std::vector<std::string_view> parts = split_parts(input);
  for (size_t i = 0; i < std::min(parts.size(), names.size()); ++i) {
    if (!parts[i].empty()) write_file(names[i], parts[i]);
  }
  const Vocabulary vocabulary = vocabulary_from_folder(folder());
  use_vocabulary(vocabulary);

  // As `quern convert` does, and then whoever loads its file.
  Metadata metadata;
  write_vocabulary(vocabulary, std::ssize(vocabulary.tokens), metadata);
  use_vocabulary(vocabulary_from_gguf(metadata, {}));
}
