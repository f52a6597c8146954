// Which of a repository's files make the model that a name asks for. It reads nothing but file names.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hub/hub.h"

namespace quern {

using FileNames = std::set<std::string, std::less<>>;  // with '/' between folders

inline constexpr std::string_view safetensors_index_name = "model.safetensors.index.json";

struct FileChoice {
  // A GGUF's shards in order, or a folder's files with the weights (or their index) last. The shards that an
  // index names are not included. Needed files are here even if the repository lacks them.
  std::vector<std::string> files;
  bool is_folder = false;
  std::string remark;  // for the user, where the name left the choice open
};

// `place` says in messages where the files are: "owner/name", or "the cached copy of owner/name".
// A GGUF file holds its tokenizer, so only a folder can come without weights.
FileChoice choose_files(const FileNames& available, std::string_view quant, std::string_view place,
                        const HubNeeds& needs = {});

}  // namespace quern
