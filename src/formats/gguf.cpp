#include "formats/gguf.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/gguf_header.h"
#include "formats/mapped_tensors.h"

namespace quern {
namespace {

constexpr int64_t max_shards = 65535;

struct Shard {
  std::string name;
  std::shared_ptr<const MappedFile> file;
  gguf::Header header;
  int64_t index = 0;
  int64_t count = 1;
};

Shard open_shard(const Path& path) {
  Shard shard{to_utf8(path), MappedFile::open(path)};
  shard.header = gguf::parse_header(FileParts(shard.file), shard.name);
  // A file that was merged from shards keeps the key, with a count of 0.
  const int64_t count = shard.header.metadata.integer("split.count").value_or(0);
  if (count == 0 || count == 1) return shard;
  shard.count = count;
  shard.index = shard.header.metadata.integer("split.no").value_or(-1);
  if (count > max_shards) {
    fail(Code::bad_file, "{} claims {} parts, past the limit of {}: the file is damaged, download it again",
         shard.name, with_commas(count), with_commas(max_shards));
  }
  if (shard.index < 0 || shard.index >= count) {
    fail(Code::bad_file, "{} has split.no {} and split.count {}: the file is damaged, download it again",
         shard.name, shard.index, count);
  }
  return shard;
}

std::vector<Path> paths_of_all_shards(const Shard& shard) {
  const auto ending = [&](int64_t index) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, shard.count);
  };
  const std::string own_ending = ending(shard.index);
  if (!shard.name.ends_with(own_ending)) {
    fail(Code::bad_file, "{} is part {} of {}, and the others are found by name: rename it to end in {}",
         shard.name, shard.index + 1, shard.count, own_ending);
  }
  const std::string stem = shard.name.substr(0, shard.name.size() - own_ending.size());
  std::vector<Path> paths(shard.count);
  for (int64_t index = 0; index < shard.count; ++index) paths[index] = path_from_utf8(stem + ending(index));
  return paths;
}

void add_shard(MappedTensors& model, Shard shard) {
  if (shard.index == 0) model.set_metadata(std::move(shard.header.metadata));
  model.add(shard.file, shard.name, shard.header.data_start, std::move(shard.header.tensors));
}

void add_all_shards(MappedTensors& model, Shard given) {
  const std::vector<Path> paths = paths_of_all_shards(given);
  require_shards(paths);
  const int64_t given_index = given.index;
  for (int64_t index = 0; index < std::ssize(paths); ++index) {
    Shard shard = index == given_index ? std::exchange(given, {}) : open_shard(paths[index]);
    if (shard.index != index || shard.count != std::ssize(paths)) {
      fail(Code::bad_file, "{} holds part {} of {}, not what its name says: download it again", shard.name,
           shard.index + 1, shard.count);
    }
    add_shard(model, std::move(shard));
  }
  const int64_t found = std::ssize(model.tensors());
  const int64_t promised = model.metadata().integer("split.tensors.count").value_or(found);
  if (found != promised) {
    fail(Code::bad_file, "{} promises {} tensors but its parts hold {}: download all parts of one version",
         to_utf8(paths[0]), promised, found);
  }
}

}  // namespace

std::shared_ptr<const TensorSource> open_gguf(const Path& path) {
  auto model = std::make_shared<MappedTensors>();
  Shard given = open_shard(path);
  if (given.count == 1) {
    add_shard(*model, std::move(given));
  } else {
    add_all_shards(*model, std::move(given));
  }
  return model;
}

std::vector<Path> gguf_files(const Path& path) {
  const Shard given = open_shard(path);
  return given.count == 1 ? std::vector{path} : paths_of_all_shards(given);
}

}  // namespace quern
