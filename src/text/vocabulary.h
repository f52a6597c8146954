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
  wordpiece,   // takes the longest token from the left, again and again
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
  bool as_spelled = false;   // with `normalized`: its spelling is the normalised one already
};

// U+2581, SentencePiece's spelling of a space.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";
// What WordPiece puts before a token that does not start a word.
inline constexpr std::string_view continuation_mark = "##";

struct NormalizerStep {
  enum class Kind : uint8_t {
    nfc,
    prepend,
    replace,
    clean,           // drops control characters and U+FFFD; any white space becomes a space
    pad_ideographs,  // puts spaces around each Chinese character
    strip_accents,   // decomposes, and drops the non-spacing marks
    lowercase,
  };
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
    bert_words,     // white space parts words and is dropped; each punctuation mark is a word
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
  bool fuse_unknown = false;          // one `unk` for a run of such characters
  int64_t max_word_characters = 100;  // for wordpiece: a longer word is `unk`
  bool tidy_spaces = true;            // for wordpiece: decoding puts no space before "." and the like
  bool operator==(const Pipeline&) const = default;

  bool is_byte_level() const;
  bool has_dummy_prefix() const;  // its tokens spell a space before a text
};

struct Vocabulary {
  std::vector<std::string> tokens;  // by id, spelled as in the files: "Ġthe", "▁the", "##ing", "<0x0A>"
  std::vector<TokenKind> kinds;     // by id
  std::vector<float> scores;        // by id, for scored_bpe
  std::vector<Merge> merges;        // by rank, for ranked_bpe
  std::vector<AddedToken> added;
  Pipeline pipeline;

  std::optional<int32_t> bos;  // BERT's [CLS]
  std::optional<int32_t> eos;  // BERT's [SEP]
  std::optional<int32_t> unk;
  std::optional<int32_t> pad;
  bool add_bos = false;
  bool add_eos = false;
  std::vector<int32_t> end_ids;     // what the files say ends generation, besides `eos`
  std::vector<int32_t> suppressed;  // never generated; they may lie past the last token
  std::string chat_template;        // empty if there is none
  std::string tool_template;        // takes its place in a request with tools; often empty
};

inline constexpr int64_t max_vocabulary_size = int64_t{1} << 22;

// Fails unless every id is a token's, every list has the right length and the pipeline is within its limits.
void check_vocabulary(const Vocabulary& vocabulary);
void check_end_id_count(size_t count);

// Whether a control token with this spelling ends a turn, in any model that has it.
bool is_known_end_of_turn(std::string_view token);
// Whether this spelling marks the parts of a reply: its reasoning, its answer and its tool calls.
bool is_reply_marker(std::string_view token);
// Files disagree on the kinds of these added tokens. Ends of turns become control tokens; a reply's markers
// become user-defined, so that its text shows them.
void relabel_markers(Vocabulary& vocabulary);

bool has_vocabulary(const Metadata& metadata);
Vocabulary vocabulary_from_gguf(const Metadata& metadata, const Reporter& reporter);

// A folder in Hugging Face's layout, with a tokenizer.json, or else a tokenizer.model or BERT's vocab.txt.
bool folder_has_vocabulary(const Path& folder);
Vocabulary vocabulary_from_folder(const Path& folder);

// Sets the tokenizer.* keys as llama.cpp reads them, padded with unused tokens to the embedding's rows.
// Fails, changing nothing, if GGUF cannot express the pipeline. What changes only rare texts' ids is
// a warning: variants of the dummy prefix, added tokens' options, and added tokens past the last row.
// Set general.architecture first: it chooses Gemma 4's form, and implies Phi-3's options. general.name may
// change, since llama.cpp knows Phi-3's tokenizer by it.
void write_vocabulary(Vocabulary vocabulary, int64_t model_vocabulary_size, Metadata& metadata,
                      const Reporter& reporter = {});

}  // namespace quern
