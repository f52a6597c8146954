// Whisper's checkpoints, in the layout that docs/whisper.md describes. Their vocabularies are plain lists: a
// token's id is the rank of the merge that makes it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/tensor_source.h"

namespace quern {

struct WhisperBin {
  std::shared_ptr<const TensorSource> model;
  std::vector<std::string> tokens;  // as raw bytes
};

// By content: whether it is a model file of whisper.cpp, or the start of one.
bool is_whisper_bin(const Path& path);
WhisperBin open_whisper_bin(const Path& path);

// From tokenizer.json, or the vocab.json that many fine-tunes have alone, in GPT-2's alphabet. Empty without
// either.
std::vector<std::string> whisper_folder_tokens(const Path& folder);

}  // namespace quern
