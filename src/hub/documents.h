// The JSON that a download meets. `source` names the text in messages.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "hub/choice.h"

namespace quern {

inline constexpr size_t largest_hub_document = size_t{64} << 20;

struct Revision {
  std::string commit;  // checked: 40 hexadecimal digits
  FileNames files;     // empty if the hub does not say
};

// As the hub states it. Nothing here is checked yet, since an odd file that is not needed does no harm.
struct RemoteFile {
  std::string path;
  uint64_t size = 0;
  std::string hash;  // SHA-256 of the content for an LFS file, else git's SHA-1 of the blob
  bool is_lfs = false;
};

using RemoteFiles = std::map<std::string, RemoteFile, std::less<>>;  // by path

Revision read_revision(std::string_view text, std::string_view source);
RemoteFiles read_tree_page(std::string_view text, std::string_view source);

// The shards that a safetensors index names.
FileNames read_shard_names(std::string_view text, std::string_view source);

}  // namespace quern
