#include "hub/documents.h"

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/numbers.h"
#include "formats/json_file.h"

namespace quern {
namespace {

using Json = nlohmann::json;

// Text that cannot be read gives null, and the caller says what was expected.
Json parse(std::string_view text) {
  try {
    return parse_json(text, "");
  } catch (const Error&) {
    return {};
  }
}

std::string string_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

[[noreturn]] void fail_as_foreign(std::string_view source, std::string_view expected) {
  fail(Code::network,
       "the reply from {} is not {}: check HF_ENDPOINT, and whether a proxy or sign-in page is in the way",
       source, expected);
}

}  // namespace

Revision read_revision(std::string_view text, std::string_view source) {
  const Json model = parse(text);
  Revision revision{.commit = string_member(model, "sha")};
  if (!is_hex_digest(revision.commit, 40)) fail_as_foreign(source, "a model's description with its commit");
  for (const Json& file : member(model, "siblings")) revision.files.insert(string_member(file, "rfilename"));
  return revision;
}

RemoteFiles read_tree_page(std::string_view text, std::string_view source) {
  const Json entries = parse(text);
  if (!entries.is_array()) fail_as_foreign(source, "a list of files");
  RemoteFiles files;
  for (const Json& entry : entries) {
    if (string_member(entry, "type") != "file") continue;
    const Json& lfs = member(entry, "lfs");
    const Json& content = lfs.is_object() ? lfs : entry;
    const Json& size = member(content, "size");
    if (!size.is_number_unsigned()) fail_as_foreign(source, "a list of files with their sizes");
    const std::string path = string_member(entry, "path");
    files[path] = {path, size.get<uint64_t>(), string_member(content, "oid"), lfs.is_object()};
  }
  return files;
}

FileNames read_shard_names(std::string_view text, std::string_view source) {
  if (text.size() > largest_hub_document) {
    fail(Code::unsupported, "{} has {} bytes, and an index may have {}", source, with_commas(text.size()),
         with_commas(largest_hub_document));
  }
  const Json index = parse(text);
  const Json& shard_of_tensor = member(index, "weight_map");
  if (!shard_of_tensor.is_object() || shard_of_tensor.empty()) {
    fail(Code::bad_file, "{} is not JSON with a weight_map: tell the model's publisher", source);
  }
  FileNames shards;
  for (const Json& shard : shard_of_tensor) {
    if (!shard.is_string()) {
      fail(Code::bad_file, "the weight_map of {} holds more than file names: tell the model's publisher",
           source);
    }
    shards.insert(shard.get<std::string>());
  }
  return shards;
}

}  // namespace quern
