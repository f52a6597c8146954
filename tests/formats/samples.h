// Files built byte by byte from the formats' specifications, and checks that the readers' tests share.
#pragma once

#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "formats/tensor_source.h"
#include "support/helpers.h"

namespace quern {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

template <class T>
std::string raw(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string u32(uint32_t number) { return raw(number); }
inline std::string u64(uint64_t number) { return raw(number); }
inline std::string counted(const std::string& text) { return u64(text.size()) + text; }

inline std::string random_bytes(size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

inline std::string text_of(const Bytes& bytes) { return {bytes.data.begin(), bytes.data.end()}; }

inline std::string read_whole(const TensorSource& source, size_t index) {
  return text_of(source.read(index, 0, source.tensors()[index].rows()));
}

struct GgufSample {
  struct Tensor {
    std::string name;
    std::vector<uint64_t> sizes;  // innermost first
    uint32_t type;
    std::string data;
  };

  std::vector<std::string> entries;
  std::vector<Tensor> tensors;
  uint32_t version = 3;
  size_t alignment = 32;

  void add(const std::string& key, uint32_t type, const std::string& value) {
    entries.push_back(counted(key) + u32(type) + value);
  }

  void pad(std::string& bytes) const {
    bytes.append((alignment - bytes.size() % alignment) % alignment, '\0');
  }

  // Ends at the last byte that holds anything.
  std::string bytes() const {
    std::string file = "GGUF" + u32(version) + u64(tensors.size()) + u64(entries.size());
    for (const std::string& entry : entries) file += entry;
    std::string data;
    size_t used = 0;
    for (const Tensor& tensor : tensors) {
      file += counted(tensor.name) + u32(tensor.sizes.size());
      for (const uint64_t size : tensor.sizes) file += u64(size);
      file += u32(tensor.type) + u64(data.size());
      data += tensor.data;
      if (!tensor.data.empty()) used = data.size();
      pad(data);
    }
    if (used > 0) pad(file);
    return file + data.substr(0, used);
  }
};

inline GgufSample small_gguf() {
  GgufSample sample;
  sample.add("general.name", 8, counted("small"));
  sample.add("tokens", 9, u32(8) + u64(2) + counted("a") + counted("bc"));
  sample.add("scores", 9, u32(6) + u64(2) + raw(0.5F) + raw(-2.0F));
  sample.tensors = {{"norm", {5}, 0, random_bytes(20, 1)},
                    {"half", {3, 2, 2}, 1, random_bytes(24, 2)},
                    {"blocks", {32, 3}, 8, random_bytes(102, 3)}};
  return sample;
}

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  return counted(header) + data;
}

using Opener = std::function<std::shared_ptr<const TensorSource>(const Path&)>;

// Without TemporaryFolder::write's wait for the disk, for tests that write thousands of files.
inline Path scribble(const TemporaryFolder& folder, const std::string& content) {
  Path path = folder.path() / "model";
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

inline std::string refusal(const Opener& open, const std::string& content, Code code = Code::bad_file) {
  const TemporaryFolder folder;
  const Path path = scribble(folder, content);
  std::string message = failure_of(code, [&] { open(path); });
  EXPECT_THAT(message, HasSubstr(to_utf8(path)));
  return message;
}

inline void expect_every_prefix_is_cut_short(const Opener& open, const std::string& file) {
  for (size_t size = 1; size < file.size(); ++size) {
    EXPECT_THAT(refusal(open, file.substr(0, size)), HasSubstr("cut short")) << size;
  }
}

// A damaged file is either refused with a reason, or every readable tensor in it can be read.
inline void expect_mutants_are_refused_or_readable(const Opener& open, const std::string& file,
                                                   const std::string& likely_bytes) {
  const TemporaryFolder folder;
  std::mt19937 random(file.size());
  int refused = 0;
  int opened = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string mutant = file;
    for (int edit = 0; edit <= round % 3; ++edit) {
      const char byte =
          round % 2 == 0 ? static_cast<char>(random()) : likely_bytes[random() % likely_bytes.size()];
      mutant[random() % mutant.size()] = byte;
    }
    std::shared_ptr<const TensorSource> source;
    try {
      source = open(scribble(folder, mutant));
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), testing::AnyOf(Code::bad_file, Code::unsupported)) << error.what();
      ++refused;
      continue;
    }
    ++opened;
    for (size_t index = 0; index < source->tensors().size(); ++index) {
      const TensorInfo& tensor = source->tensors()[index];
      if (tensor.format == nullptr) continue;
      EXPECT_EQ(std::ssize(read_whole(*source, index)), tensor.bytes()) << round;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(opened, 100);
}

}  // namespace quern
