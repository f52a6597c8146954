#include "text/tokenizer.h"

#include <algorithm>
#include <array>

#include "text/added_tokens.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"
#include "text/spelling.h"
#include "text/word_encoder.h"

namespace quern {
namespace {

std::unique_ptr<WordEncoder> make_word_encoder(const Vocabulary& vocabulary) {
  switch (vocabulary.pipeline.algorithm) {
    case Algorithm::ranked_bpe: return make_ranked_bpe(vocabulary);
    case Algorithm::scored_bpe: return make_scored_bpe(vocabulary);
    case Algorithm::wordpiece: return make_wordpiece(vocabulary);
  }
  fail(Code::internal, "the vocabulary names no tokenizer algorithm");
}

std::string wordpiece_bytes(const std::string& token, bool tidy) {
  if (token.starts_with(continuation_mark)) return token.substr(continuation_mark.size());
  constexpr std::array attached = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  const auto starts_token = [&](const char* start) { return token.starts_with(start); };
  return tidy && std::ranges::any_of(attached, starts_token) ? token : ' ' + token;
}

std::string bytes_of(const std::string& token, TokenKind kind, const Pipeline& pipeline) {
  if (kind == TokenKind::unused) return {};
  if (pipeline.algorithm == Algorithm::wordpiece) return wordpiece_bytes(token, pipeline.tidy_spaces);
  if (is_control(kind)) return token;
  if (const auto byte = kind == TokenKind::byte ? byte_of_token(token) : std::nullopt) {
    return {static_cast<char>(*byte)};
  }
  if (!pipeline.is_byte_level()) return replace_all(token, space_mark, " ");
  return kind == TokenKind::user_defined ? token : from_byte_alphabet(token).value_or(token);
}

}  // namespace

struct Tokenizer::Tables {
  Vocabulary vocabulary;
  AddedTokenFinder raw_tokens{vocabulary, false};
  AddedTokenFinder normalized_tokens{vocabulary, true};
  PreTokenizer pre_tokenizer{vocabulary.pipeline.pre_tokenizer};
  std::unique_ptr<WordEncoder> word_encoder = make_word_encoder(vocabulary);
  std::string pieces;                                 // end to end
  std::vector<size_t> piece_starts{0};                // by id, and one more
  std::vector<int32_t> end_ids = vocabulary.end_ids;  // sorted

  explicit Tables(Vocabulary source) : vocabulary(std::move(source)) {
    if (vocabulary.eos) end_ids.push_back(*vocabulary.eos);
    piece_starts.reserve(vocabulary.tokens.size() + 1);
    for (int32_t id = 0; id < std::ssize(vocabulary.tokens); ++id) {
      const std::string& token = vocabulary.tokens[id];
      pieces += bytes_of(token, vocabulary.kinds[id], vocabulary.pipeline);
      piece_starts.push_back(pieces.size());
      if (quern::is_control(vocabulary.kinds[id]) && is_known_end_of_turn(token)) end_ids.push_back(id);
    }
    std::ranges::sort(end_ids);
  }
};

Tokenizer::Tokenizer(Vocabulary vocabulary) {
  check_vocabulary(vocabulary);
  tables_ = std::make_shared<const Tables>(std::move(vocabulary));
}

std::vector<int32_t> Tokenizer::encode(const MarkedText& text, bool add_special) const {
  const Tables& tables = *tables_;
  const Vocabulary& source = tables.vocabulary;
  std::vector<int32_t> ids;
  const PreTokenizer::Visit encode_word = [&](std::string_view word) {
    tables.word_encoder->encode(word, ids);
  };

  Pattern::Budget budget;
  tables.raw_tokens.split(to_valid_text(text).view(), ids, [&](FlaggedView raw, size_t raw_offset) {
    const FlaggedText normalized = normalize(source.pipeline.normalizer, raw);
    tables.normalized_tokens.split(normalized.view(), ids, [&](FlaggedView stretch, size_t offset) {
      tables.pre_tokenizer.split(stretch.text, raw_offset == 0 && offset == 0, budget, encode_word);
    });
  });

  if (add_special && source.add_bos && source.bos && (ids.empty() || ids.front() != *source.bos)) {
    ids.insert(ids.begin(), *source.bos);
  }
  if (add_special && source.add_eos && source.eos) ids.push_back(*source.eos);
  return ids;
}

std::string_view Tokenizer::piece(int32_t id) const {
  if (id < 0 || id >= size()) return {};
  const size_t begin = tables_->piece_starts[id];
  return std::string_view(tables_->pieces).substr(begin, tables_->piece_starts[id + 1] - begin);
}

bool Tokenizer::is_control(int32_t id) const {
  return id >= 0 && id < size() && quern::is_control(vocabulary().kinds[id]);
}

bool Tokenizer::ends_generation(int32_t id) const { return std::ranges::binary_search(tables_->end_ids, id); }

int32_t Tokenizer::size() const { return static_cast<int32_t>(vocabulary().tokens.size()); }

const Vocabulary& Tokenizer::vocabulary() const { return tables_->vocabulary; }

}  // namespace quern
