#include "formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "base/contained_path.h"
#include "base/error.h"
#include "base/numbers.h"
#include "formats/file_kind.h"
#include "formats/json_file.h"
#include "formats/mapped_tensors.h"
#include "formats/presence.h"

namespace quern {
namespace {

using nlohmann::json;

constexpr const char* single_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";
constexpr uint64_t length_bytes = 8;
constexpr uint64_t max_header_bytes = 100'000'000;  // the format's own limit

std::string_view header_text(FileParts& file, const std::string& name) {
  const std::string_view content = file.at(0, telling_bytes);
  if (content.size() <= length_bytes || load_unaligned<uint64_t>(content.data()) > max_header_bytes ||
      std::string_view("{ \t\r\n").find(content[length_bytes]) == std::string_view::npos) {
    refuse_other_kind(content, name, FileKind::safetensors);
    if (content.size() <= length_bytes) {
      fail(Code::bad_file, "{} has only {} bytes: it is cut short, download it again", name, content.size());
    }
    fail(Code::bad_file,
         "{} does not start with a safetensors header of at most {} bytes: check the path, or download it "
         "again",
         name, with_commas(max_header_bytes));
  }
  const auto size = load_unaligned<uint64_t>(content.data());
  if (size > file.size() - length_bytes) {
    fail(Code::bad_file, "{} ends inside its header, after {} bytes: it is cut short, download it again",
         name, with_commas(file.size()));
  }
  return file.at(length_bytes, size);
}

bool holds_sizes(const json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const json& item) {
           return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
         });
}

StoredTensor parse_tensor(const std::string& tensor_name, const json& entry, const std::string& file_name) {
  const json& type = member(entry, "dtype");
  const json& shape = member(entry, "shape");
  const json& range = member(entry, "data_offsets");
  if (!type.is_string() || !holds_sizes(shape) || !holds_sizes(range) || range.size() != 2) {
    fail(Code::bad_file,
         "{}: {} lacks a valid dtype, shape or data_offsets: the file is damaged, download it again",
         file_name, printable(tensor_name));
  }
  TensorInfo tensor{tensor_name, shape.get<std::vector<int64_t>>(), nullptr,
                    printable(type.get<std::string>())};
  for (const Format* candidate : {&format::f32, &format::f16, &format::bf16}) {
    if (candidate->name == tensor.type_name) tensor.format = candidate;
  }
  const bool is_mxfp4_part = tensor_name.ends_with("_blocks") || tensor_name.ends_with("_scales");
  if (is_mxfp4_part && tensor.type_name == undecoded_bytes.name) tensor.format = &undecoded_bytes;
  check_shape(tensor, file_name);
  const int64_t bytes = range[1].get<int64_t>() - range[0].get<int64_t>();
  if (tensor.format != nullptr && bytes != tensor.bytes()) {
    fail(Code::bad_file, "{}: {} has {} bytes but its shape needs {}: the file is damaged, download it again",
         file_name, printable(tensor_name), bytes, tensor.bytes());
  }
  return {std::move(tensor), range[0].get<uint64_t>()};
}

// Returns the file's own metadata. Tensors that `weight_map` places in a shard other than `shard` are
// skipped.
Metadata add_file(MappedTensors& model, const Path& path, const json& weight_map = {},
                  const json& shard = {}) {
  const std::string name = to_utf8(path);
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  FileParts parts(file);
  const std::string_view text = header_text(parts, name);
  const json header = parse_json(text, "the header of " + name);
  if (!header.is_object())
    fail(Code::bad_file, "the header of {} is no JSON object: download it again", name);

  Metadata metadata;
  std::vector<StoredTensor> tensors;
  for (const auto& [key, entry] : header.items()) {
    if (key == "__metadata__") {
      for (const auto& [label, value] : entry.items()) {
        if (value.is_string()) metadata.set(label, value.get<std::string>());
      }
    } else if (const json& home = member(weight_map, key); home.is_null() || home == shard) {
      tensors.push_back(parse_tensor(key, entry, name));
    }
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::tie(t.offset, t.info.name); });
  model.add(file, name, length_bytes + text.size(), std::move(tensors));
  return metadata;
}

std::set<std::string> shard_names(const json& weight_map, const Path& index_path) {
  if (!weight_map.is_object() || weight_map.empty()) {
    fail(Code::bad_file, "{} has no weight_map: download it again", to_utf8(index_path));
  }
  std::set<std::string> names;
  for (const json& name : weight_map) {
    if (!name.is_string() || !is_contained_path(name.get<std::string>())) {
      fail(Code::bad_file, "{} names the shard {}, which is no file inside its folder: get another copy",
           to_utf8(index_path), printable(name.dump()));
    }
    names.insert(name.get<std::string>());
  }
  return names;
}

void add_shards(MappedTensors& model, const Path& index_path) {
  const json index = read_json_file(index_path);
  const json& weight_map = member(index, "weight_map");
  const std::set<std::string> names = shard_names(weight_map, index_path);
  std::vector<Path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(index_path.parent_path() / path_from_utf8(name));
  require_shards(paths);
  for (size_t i = 0; const std::string& name : names) {
    Metadata metadata = add_file(model, paths[i], weight_map, name);
    if (i++ == 0) model.set_metadata(std::move(metadata));
  }
}

[[noreturn]] void fail_without_weights(const Path& folder) {
  std::set<Path> endings;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    endings.insert(entry.path().extension());
  const std::string name = to_utf8(folder);
  if (endings.contains(".safetensors")) {
    fail(Code::not_found,
         "{} has safetensors files, but neither model.safetensors nor model.safetensors.index.json: download "
         "the one that the model has",
         name);
  }
  if (endings.contains(".gguf"))
    fail(Code::not_found, "{} has no model.safetensors: name its .gguf file", name);
  if (endings.contains(".bin") || endings.contains(".pt") || endings.contains(".pth")) {
    fail(Code::unsupported,
         "{} has weights only as PyTorch pickles such as pytorch_model.bin, which quern does not read: "
         "download the safetensors version, or load the model in transformers and call save_pretrained",
         name);
  }
  fail(Code::not_found, "{} has no model.safetensors or model.safetensors.index.json: download the weights",
       name);
}

}  // namespace

std::shared_ptr<const TensorSource> open_safetensors(const Path& file_or_folder) {
  auto model = std::make_shared<MappedTensors>();
  std::error_code ignored;
  if (!is_directory(file_or_folder, ignored)) {
    model->set_metadata(add_file(*model, file_or_folder));
  } else if (const Path single = file_or_folder / single_name; is_present(single)) {
    model->set_metadata(add_file(*model, single));
  } else if (const Path index = file_or_folder / index_name; is_present(index)) {
    add_shards(*model, index);
  } else {
    fail_without_weights(file_or_folder);
  }
  return model;
}

std::vector<Path> safetensors_files(const Path& folder) {
  if (is_present(folder / single_name)) return {folder / single_name};
  const Path index_path = folder / index_name;
  if (!is_present(index_path)) return {};
  const json index = read_json_file(index_path);
  std::vector<Path> files = {index_path};
  for (const std::string& name : shard_names(member(index, "weight_map"), index_path)) {
    files.push_back(folder / path_from_utf8(name));
  }
  return files;
}

}  // namespace quern
