// tokenizer_tool MODEL [OUTPUT.gguf ROWS [ARCHITECTURE]]
//
// Loads the tokenizer of a folder or GGUF file, and writes it out if asked. Then answers each line of the
// standard input, on a thread with a small stack. Texts travel as "x" and their bytes in hexadecimal.
//
//   encode ADD_SPECIAL TEXT [BEGIN END]...   the ids, given those literal ranges
//   decode SKIP_CONTROL STRIP_PREFIX ID...   the text of each push, and of the finish
//   describe                                 size, bos, eos, unk, pad, the template, the ids that end
//   generation
#include <pthread.h>

#include <iostream>
#include <sstream>

#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "text/detokenizer.h"

namespace quern {
namespace {

std::string to_hex(std::string_view bytes) {
  std::string hex = "x";
  for (const uint8_t byte : bytes) hex.append({"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]});
  return hex;
}

std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (size_t at = 1; at < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

struct MetadataOnly : TensorSource {
  Metadata keys;
  const Metadata& metadata() const override { return keys; }
  std::span<const TensorInfo> tensors() const override { return {}; }
  Bytes read(size_t, int64_t, int64_t) const override { return {}; }
};

void answer(const Tokenizer& tokenizer, std::istream& request) {
  std::string command;
  request >> command;
  if (command == "encode") {
    bool add_special = false;
    std::string hex;
    request >> add_special >> hex;
    MarkedText text{from_hex(hex)};
    for (MarkedText::Range range{}; request >> range.begin >> range.end;) text.literal.push_back(range);
    for (const int32_t id : tokenizer.encode(text, add_special)) std::cout << id << ' ';
  } else if (command == "decode") {
    DetokenizerOptions options;
    request >> options.skip_control >> options.strip_dummy_prefix;
    Detokenizer detokenizer(tokenizer, options);
    for (int32_t id = 0; request >> id;) std::cout << to_hex(detokenizer.push(id)) << ' ';
    std::cout << to_hex(detokenizer.finish());
  } else {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    std::cout << tokenizer.size() << ' ';
    for (const auto& id : {vocabulary.bos, vocabulary.eos, vocabulary.unk, vocabulary.pad}) {
      std::cout << id.value_or(-1) << ' ';
    }
    std::cout << to_hex(vocabulary.chat_template);
    for (int32_t id = 0; id < tokenizer.size(); ++id) {
      if (tokenizer.ends_generation(id)) std::cout << ' ' << id;
    }
  }
  std::cout << '\n';
}

void run(const std::vector<std::string>& arguments) {
  const Reporter reporter{[](std::string_view message) { std::cerr << "warning: " << message << '\n'; }};
  const Path model = path_from_utf8(arguments.at(0));
  const Tokenizer tokenizer(is_directory(model)
                                ? vocabulary_from_folder(model)
                                : vocabulary_from_gguf(open_gguf(model)->metadata(), reporter));
  if (arguments.size() > 1) {
    MetadataOnly output;
    output.keys.set("general.architecture", arguments.size() > 3 ? arguments[3] : "llama");
    write_vocabulary(tokenizer.vocabulary(), std::stoll(arguments.at(2)), output.keys, reporter);
    write_gguf(output, path_from_utf8(arguments[1]), 1, reporter);
  }
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    answer(tokenizer, request);
  }
}

struct Job {
  std::vector<std::string> arguments;
  int status = 0;
};

void* run_job(void* pointer) {
  Job& job = *static_cast<Job*>(pointer);
  try {
    run(job.arguments);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    job.status = 1;
  }
  return nullptr;
}

}  // namespace
}  // namespace quern

int main(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  quern::Job job{{arguments + 1, arguments + count}};
  pthread_attr_t attributes;
  pthread_t thread{};
  if (pthread_attr_init(&attributes) != 0 || pthread_attr_setstacksize(&attributes, 128 << 10) != 0 ||
      pthread_create(&thread, &attributes, quern::run_job, &job) != 0 || pthread_join(thread, nullptr) != 0) {
    return 2;
  }
  return job.status;
}
