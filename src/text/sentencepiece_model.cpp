// The file is one protocol buffer. The fields' numbers and defaults are those of sentencepiece_model.proto.
#include "text/sentencepiece_model.h"

#include <bit>

#include "base/numbers.h"
#include "base/printable.h"
#include "text/gguf_pipelines.h"

namespace quern {
namespace {

[[noreturn]] void fail_damaged_model() {
  fail(Code::bad_file, "it is cut short, or is not a SentencePiece model: download it again");
}

struct ProtoField {
  uint64_t number = 0;
  uint64_t value = 0;      // of a number
  std::string_view bytes;  // of a string or a message
};

class ProtoReader {
 public:
  explicit ProtoReader(std::string_view message) : rest_(message) {}

  std::optional<ProtoField> next() {
    if (rest_.empty()) return std::nullopt;
    const uint64_t key = varint();
    ProtoField field{key >> 3};
    switch (key & 7) {
      case 0: field.value = varint(); break;
      case 1: field.value = fixed(8); break;
      case 2: field.bytes = take(varint()); break;
      case 5: field.value = fixed(4); break;
      default: fail_damaged_model();
    }
    return field;
  }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail_damaged_model();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  uint64_t fixed(int size) {
    uint64_t value = 0;
    for (int at = 0; at < size; ++at) value |= byte() << 8 * at;
    return value;
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t part = byte();
      value |= (part & 0x7F) << shift;
      if (part < 0x80) return value;
    }
    fail_damaged_model();
  }

  std::string_view rest_;
};

// The last field with this number.
ProtoField proto_field(std::string_view message, uint64_t number, uint64_t otherwise = 0) {
  ProtoField found{number, otherwise};
  ProtoReader reader(message);
  while (const auto field = reader.next()) {
    if (field->number == number) found = *field;
  }
  return found;
}

void append_piece(std::string_view piece, Vocabulary& vocabulary) {
  constexpr uint64_t text = 1, score = 2, type = 3;
  const auto id = static_cast<int32_t>(vocabulary.tokens.size());
  if (id == max_vocabulary_size)
    fail(Code::bad_file, "it has more tokens than the limit of {}", with_commas(max_vocabulary_size));
  const uint64_t number = proto_field(piece, type, 1).value;
  if (number < 1 || number > static_cast<uint64_t>(TokenKind::byte)) fail_damaged_model();
  const auto kind = static_cast<TokenKind>(number);
  vocabulary.tokens.emplace_back(proto_field(piece, text).bytes);
  vocabulary.scores.push_back(std::bit_cast<float>(static_cast<uint32_t>(proto_field(piece, score).value)));
  vocabulary.kinds.push_back(kind);
  if (kind == TokenKind::unknown) vocabulary.unk = id;
  if (is_control(kind)) vocabulary.added.push_back({id});
  if (kind == TokenKind::user_defined)
    vocabulary.added.push_back({.id = id, .normalized = true, .as_spelled = true});
}

Pipeline pipeline_of_model(std::string_view trainer, std::string_view normalizer) {
  constexpr uint64_t model_type = 3, whitespace_as_suffix = 24, byte_fallback = 35;
  constexpr uint64_t name = 1, character_map = 2, dummy_prefix = 3, remove_spaces = 4, escape_spaces = 5;
  constexpr uint64_t unigram = 1, bpe = 2;
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) fail(Code::unsupported, "a SentencePiece model {} is not supported", what);
  };
  require(proto_field(trainer, model_type, unigram).value == bpe, "that is not BPE");
  require(proto_field(trainer, whitespace_as_suffix).value == 0, "with treat_whitespace_as_suffix");
  require(proto_field(normalizer, character_map).bytes.empty(),
          fmt::format("with the normalisation '{:.40}'", printable(proto_field(normalizer, name).bytes)));
  require(proto_field(normalizer, remove_spaces, 1).value == 0, "with remove_extra_whitespaces");
  require(proto_field(normalizer, escape_spaces, 1).value != 0, "without escape_whitespaces");
  Pipeline pipeline = sentencepiece_pipeline(proto_field(normalizer, dummy_prefix, 1).value != 0);
  pipeline.byte_fallback = proto_field(trainer, byte_fallback).value != 0;
  pipeline.unknown_fallback = pipeline.fuse_unknown = true;
  return pipeline;
}

}  // namespace

Vocabulary read_sentencepiece_model(std::string_view bytes) {
  constexpr uint64_t pieces = 1, trainer_spec = 2, normalizer_spec = 3;
  constexpr uint64_t bos_id = 41, eos_id = 42, pad_id = 43;
  const std::string_view trainer = proto_field(bytes, trainer_spec).bytes;
  const std::string_view normalizer = proto_field(bytes, normalizer_spec).bytes;
  if (trainer.empty() || normalizer.empty()) fail_damaged_model();

  Vocabulary vocabulary;
  vocabulary.pipeline = pipeline_of_model(trainer, normalizer);
  ProtoReader reader(bytes);
  while (const auto field = reader.next()) {
    if (field->number == pieces) append_piece(field->bytes, vocabulary);
  }
  const auto role = [&](uint64_t number, uint64_t otherwise) {
    const uint64_t id = proto_field(trainer, number, otherwise).value;  // -1 for none
    return id < vocabulary.tokens.size() ? std::optional(static_cast<int32_t>(id)) : std::nullopt;
  };
  vocabulary.bos = role(bos_id, 1);
  vocabulary.eos = role(eos_id, 2);
  vocabulary.pad = role(pad_id, UINT64_MAX);
  return vocabulary;
}

}  // namespace quern
