// All that a model's files say about its text, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/reporter.h"
#include "formats/metadata.h"

namespace quern {

// The values are those of tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

constexpr bool is_control(TokenKind kind) { return kind == TokenKind::control || kind == TokenKind::unknown; }

// How a word becomes tokens.
enum class Algorithm : uint8_t {
  ranked_bpe,  // joins the neighbours that come first in `merges`
  scored_bpe,  // joins the neighbours that spell the token with the highest score
};

struct Merge {
  int32_t left;
  int32_t right;
  int32_t result;
};

// A token that is looked for in the text before the text is cut into words.
struct AddedToken {
  int32_t id;
  bool lstrip = false;       // takes the white space before it
  bool rstrip = false;       // takes the white space after it
  bool normalized = false;   // looked for after normalisation, in its own normalised spelling
  bool single_word = false;  // not found next to a letter or digit
};

// U+2581, SentencePiece's spelling of a space.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

struct NormalizerStep {
  enum class Kind : uint8_t { nfc, prepend, replace };
  Kind kind;
  std::string content;  // what is prepended, or put in the place of `target`
  std::string target;
  bool operator==(const NormalizerStep&) const = default;
};

// Each step works on every word that the step before it made.
struct PreTokenizerStep {
  enum class Kind : uint8_t {
    split,          // each match of the pattern `text` is a word, and so is what lies between two
    split_before,   // a word starts at each `text`
    mark_spaces,    // spaces become `text`
    prefix,         // a word gets `text` in front, unless it has it
    prefix_first,   // the same, only at the very start of the input
    byte_alphabet,  // each byte becomes one printable character, as in GPT-2
  };
  Kind kind;
  std::string text;
  bool operator==(const PreTokenizerStep&) const = default;
};

struct Pipeline {
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  Algorithm algorithm = Algorithm::ranked_bpe;
  bool ignore_merges = false;  // a word that is a token is taken whole
  // A character with no token becomes byte tokens, or else `unk`. With neither, it is left out.
  bool byte_fallback = false;
  bool unknown_fallback = false;
  bool fuse_unknown = false;  // one `unk` for a run of such characters
  bool operator==(const Pipeline&) const = default;

  bool is_byte_level() const;
  bool has_dummy_prefix() const;  // puts SentencePiece's space before a text
};

struct Vocabulary {
  std::vector<std::string> tokens;  // by id, spelled as in the files: "Ġthe", "▁the", "<0x0A>"
  std::vector<TokenKind> kinds;     // by id
  std::vector<float> scores;        // by id, for scored_bpe
  std::vector<Merge> merges;        // by rank, for ranked_bpe
  std::vector<AddedToken> added;
  Pipeline pipeline;

  std::optional<int32_t> bos;
  std::optional<int32_t> eos;
  std::optional<int32_t> unk;
  std::optional<int32_t> pad;
  bool add_bos = false;
  bool add_eos = false;
  std::vector<int32_t> end_ids;  // what the files say ends generation, besides `eos`
  std::string chat_template;     // empty if there is none
  std::string tool_template;     // takes its place in a request with tools; often empty
};

inline constexpr int64_t max_vocabulary_size = int64_t{1} << 22;

// Fails unless every id is a token's, every list has the right length and the pipeline is within its limits.
void check_vocabulary(const Vocabulary& vocabulary);
void check_end_id_count(size_t count);

// Whether a control token with this spelling ends a turn, in any model that has it.
bool is_known_end_of_turn(std::string_view token);
// Makes control tokens of the added tokens with such a spelling, which files often mislabel.
void relabel_ends_of_turn(Vocabulary& vocabulary);

bool has_vocabulary(const Metadata& metadata);
Vocabulary vocabulary_from_gguf(const Metadata& metadata, const Reporter& reporter);

// A folder in Hugging Face's layout, with a tokenizer.json.
Vocabulary vocabulary_from_folder(const Path& folder);

// Sets the tokenizer.* keys as llama.cpp reads them, padded with unused tokens to the embedding's rows.
// Fails, changing nothing, if GGUF cannot express the pipeline. What changes only rare texts' ids is
// a warning: variants of the dummy prefix, added tokens' options, and added tokens past the last row.
void write_vocabulary(Vocabulary vocabulary, int64_t model_vocabulary_size, Metadata& metadata,
                      const Reporter& reporter = {});

}  // namespace quern
