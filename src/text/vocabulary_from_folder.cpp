// tokenizer.json defines the pipeline and what is added around a text. The other files only name tokens.
// A folder without it has the tokens in tokenizer.model or vocab.txt, and the rest in tokenizer_config.json.
#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/numbers.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "formats/json_file.h"
#include "formats/presence.h"
#include "text/gguf_pipelines.h"
#include "text/pattern.h"
#include "text/sentencepiece_model.h"
#include "text/spelling.h"
#include "text/token_index.h"
#include "text/vocabulary.h"

namespace quern {
namespace {

using nlohmann::json;

const std::string& text_of(const json& value) { return value.get_ref<const std::string&>(); }

bool flag(const json& object, const char* key, bool otherwise = false) {
  const json& value = member(object, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

int32_t id_of(const json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= max_vocabulary_size) {
    fail(Code::bad_file, "{:.40} is not a token id below {}", printable(value.dump()), max_vocabulary_size);
  }
  return value.get<int32_t>();
}

[[noreturn]] void refuse(std::string_view what, std::string_view name) {
  fail(Code::unsupported, "the {} '{}' is not supported", what, printable(name));
}

// Visits a stage's steps, which may be none, one, or nested in sequences.
void for_each_step(const json& stage, const char* list_key,
                   const std::function<void(const std::string& type, const json& step)>& visit) {
  if (stage.is_null()) return;
  const std::string& type = text_of(stage.at("type"));
  if (type != "Sequence") return visit(type, stage);
  for (const json& step : stage.at(list_key)) for_each_step(step, list_key, visit);
}

Pipeline bert_pipeline_from(const json& options, const char* lowercase_key, const char* ideographs_key) {
  const bool lowercase = flag(options, lowercase_key, true);
  return bert_pipeline({.clean = flag(options, "clean_text", true),
                        .pad_ideographs = flag(options, ideographs_key, true),
                        .strip_accents = flag(options, "strip_accents", lowercase),
                        .lowercase = lowercase});
}

std::vector<NormalizerStep> read_normalizer(const std::string& type, const json& step) {
  using enum NormalizerStep::Kind;
  if (type == "NFC") return {{nfc}};
  if (type == "Lowercase") return {{lowercase}};
  if (type == "BertNormalizer")
    return bert_pipeline_from(step, "lowercase", "handle_chinese_chars").normalizer;
  if (type == "Prepend") return {{prepend, text_of(step.at("prepend"))}};
  if (type != "Replace") refuse("normalizer", type);
  if (step.at("pattern").contains("Regex")) refuse("normalizer", "Replace with a Regex");
  return {{replace, text_of(step.at("content")), text_of(step.at("pattern").at("String"))}};
}

void read_split(const json& step, Pipeline& pipeline) {
  const json& pattern = step.at("pattern");
  const std::string source = pattern.contains("Regex") ? text_of(pattern.at("Regex"))
                                                       : literal_pattern(text_of(pattern.at("String")));
  const std::string& behavior = text_of(step.at("behavior"));
  const bool inverted = flag(step, "invert");
  // Gemma splits at spaces once it has replaced them all.
  if (source == " " && !inverted && only_marks_spaces(pipeline)) return;
  // `invert` swaps matches and gaps, which Isolated treats alike. Phi-4 removes gaps that are never there.
  if (behavior != "Isolated" && !(behavior == "Removed" && inverted && is_known_to_match_everything(source)))
    refuse("Split behavior", behavior);
  pipeline.pre_tokenizer.push_back({PreTokenizerStep::Kind::split, source});
}

void read_pre_tokenizer(const std::string& type, const json& step, Pipeline& pipeline) {
  using enum PreTokenizerStep::Kind;
  std::vector<PreTokenizerStep>& steps = pipeline.pre_tokenizer;
  if (type == "ByteLevel") {
    if (flag(step, "add_prefix_space", true)) steps.push_back({prefix, " "});
    if (flag(step, "use_regex", true)) steps.push_back({split, gpt2_pattern});
    steps.push_back({byte_alphabet});
  } else if (type == "Digits") {
    steps.push_back({split, flag(step, "individual_digits") ? digit_pattern : digits_pattern});
  } else if (type == "Split") {
    read_split(step, pipeline);
  } else if (type == "BertPreTokenizer") {
    steps.push_back({bert_words});
  } else if (type == "Metaspace") {
    const std::string& mark = text_of(step.at("replacement"));
    if (mark != space_mark) refuse("Metaspace replacement", mark);
    const std::string scheme =
        flag(step, "add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
    if (scheme != "always" && scheme != "first" && scheme != "never") refuse("prepend_scheme", scheme);
    steps.push_back({mark_spaces, mark});
    if (scheme != "never") steps.push_back({scheme == "first" ? prefix_first : prefix, mark});
    if (flag(step, "split", true)) steps.push_back({split_before, mark});
  } else {
    refuse("pre-tokenizer", type);
  }
}

// Decoding follows from the rest of the pipeline, as long as the decoder only undoes it.
void read_decoder(const std::string& type, const json& step, Pipeline& pipeline) {
  if (type == "WordPiece" && pipeline.algorithm == Algorithm::wordpiece) {
    pipeline.tidy_spaces = flag(step, "cleanup", true);
    return;
  }
  constexpr std::array undoing = {"ByteLevel", "Metaspace", "Replace", "ByteFallback", "Fuse", "Strip"};
  if (std::ranges::count(undoing, type) == 0) refuse("decoder", type);
}

void read_post_processor(const std::string& type, const json& step, Vocabulary& vocabulary) {
  if (type == "ByteLevel") return;  // it changes only offsets
  if (type == "BertProcessing") {
    vocabulary.bos = id_of(step.at("cls").at(1));
    vocabulary.eos = id_of(step.at("sep").at(1));
    vocabulary.add_bos = vocabulary.add_eos = true;
    return;
  }
  if (type != "TemplateProcessing") refuse("post-processor", type);
  bool after_text = false;
  for (const json& part : step.at("single")) {
    if (part.contains("Sequence")) {
      after_text = true;
      continue;
    }
    for (const json& id : step.at("special_tokens").at(text_of(part.at("SpecialToken").at("id"))).at("ids")) {
      bool& adds = after_text ? vocabulary.add_eos : vocabulary.add_bos;
      if (adds) refuse("post-processor", "TemplateProcessing with several tokens on one side of the text");
      adds = true;
      (after_text ? vocabulary.eos : vocabulary.bos) = id_of(id);
    }
  }
}

// Ids may leave gaps, but each id up to the last costs memory.
void check_id_is_near(int32_t id, size_t listed_tokens) {
  constexpr size_t max_unused_ids = 65536;
  if (static_cast<size_t>(id) < listed_tokens + max_unused_ids) return;
  fail(Code::bad_file, "a token has the id {} but only {} are listed; the limit is {} unused ids",
       with_commas(id), with_commas(listed_tokens), with_commas(max_unused_ids));
}

void put_token(Vocabulary& vocabulary, int32_t id, const std::string& text, TokenKind kind) {
  if (id >= std::ssize(vocabulary.tokens)) {
    vocabulary.tokens.resize(id + 1);
    vocabulary.kinds.resize(id + 1, TokenKind::unused);
  }
  if (vocabulary.kinds[id] != TokenKind::unused && vocabulary.tokens[id] != text) {
    fail(Code::bad_file, "the tokens '{}' and '{}' both have the id {}", printable(vocabulary.tokens[id]),
         printable(text), id);
  }
  vocabulary.tokens[id] = text;
  vocabulary.kinds[id] = kind;
}

void read_tokens(const json& model, Vocabulary& vocabulary) {
  const auto& listed = model.at("vocab").get_ref<const json::object_t&>();
  for (const auto& [token, id] : listed) {
    check_id_is_near(id_of(id), listed.size());
    const bool is_byte = vocabulary.pipeline.byte_fallback && byte_of_token(token);
    put_token(vocabulary, id_of(id), token, is_byte ? TokenKind::byte : TokenKind::normal);
  }
}

void read_wordpiece(const json& model, Vocabulary& vocabulary) {
  const std::string& mark = text_of(model.at("continuing_subword_prefix"));
  if (mark != continuation_mark) refuse("continuing_subword_prefix", mark);
  Pipeline& pipeline = vocabulary.pipeline;
  pipeline.algorithm = Algorithm::wordpiece;
  pipeline.unknown_fallback = true;
  const json& longest = model.at("max_input_chars_per_word");
  if (!longest.is_number_unsigned()) fail(Code::bad_file, "max_input_chars_per_word is not a count");
  pipeline.max_word_characters = static_cast<int64_t>(std::min<uint64_t>(longest.get<uint64_t>(), INT64_MAX));
  read_tokens(model, vocabulary);
  vocabulary.unk = TokenIndex(vocabulary).find(text_of(model.at("unk_token")));
}

void read_bpe(const json& model, Vocabulary& vocabulary) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = member(model, option);
    if (value.is_string() ? !text_of(value).empty() : !value.is_null() && value != 0)
      refuse("BPE option", option);
  }
  Pipeline& pipeline = vocabulary.pipeline;
  pipeline.ignore_merges = flag(model, "ignore_merges");
  pipeline.byte_fallback = flag(model, "byte_fallback");
  pipeline.fuse_unknown = flag(model, "fuse_unk");

  read_tokens(model, vocabulary);
  const TokenIndex index(vocabulary);
  for (const json& merge : model.at("merges")) {
    if (merge.is_string()) {
      index.append_merge(vocabulary.merges, text_of(merge));
    } else {
      index.append_merge(vocabulary.merges, text_of(merge.at(0)), text_of(merge.at(1)));
    }
  }
  if (const json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    vocabulary.unk = index.find(text_of(unknown));
    pipeline.unknown_fallback = vocabulary.unk.has_value();
  }
}

void read_model(const json& model, Vocabulary& vocabulary) {
  // Early files leave the type out.
  const char* evident = model.contains("merges")                     ? "BPE"
                        : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                     : "Unigram";
  const std::string type = model.value("type", evident);
  if (type == "WordPiece") return read_wordpiece(model, vocabulary);
  if (type != "BPE") refuse("tokenizer model", type);
  read_bpe(model, vocabulary);
}

// vocab.txt has a token on each line.
Vocabulary read_token_lines(std::string_view text) {
  Vocabulary vocabulary{.pipeline = bert_pipeline({})};
  while (!text.empty()) {
    if (std::ssize(vocabulary.tokens) == max_vocabulary_size)
      fail(Code::bad_file, "vocab.txt has more lines than the limit of {}", with_commas(max_vocabulary_size));
    const std::string_view line = text.substr(0, text.find('\n'));
    vocabulary.tokens.emplace_back(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  vocabulary.kinds.resize(vocabulary.tokens.size(), TokenKind::normal);
  return vocabulary;
}

// Gathers a vocabulary from one file after another.
class FolderReader {
 public:
  explicit FolderReader(Path folder) : folder_(std::move(folder)) {}

  Vocabulary read() && {
    if (!read_file("tokenizer.json", &FolderReader::read_tokenizer)) read_bare_tokens();
    read_file("tokenizer_config.json", &FolderReader::read_tokenizer_config);
    if (!config_lists_tokens_) read_file("special_tokens_map.json", &FolderReader::read_roles);
    if (is_bare_) complete_bare_roles();
    for (const auto& [id, token] : added_) vocabulary_.added.push_back(token);
    read_file("generation_config.json", &FolderReader::read_generation_ids);
    read_file("config.json", &FolderReader::read_model_config);
    read_template_files();
    relabel_markers(vocabulary_);
    for (size_t id = 0; id < vocabulary_.tokens.size(); ++id) {
      if (vocabulary_.kinds[id] == TokenKind::unused) vocabulary_.tokens[id] = unused_token(id);
    }
    check_vocabulary(vocabulary_);
    return std::move(vocabulary_);
  }

 private:
  bool read_file(const char* name, void (FolderReader::*reader)(const json&)) {
    const Path path = folder_ / name;
    if (!is_present(path)) return false;
    const json content = read_json_file(path);
    try {
      (this->*reader)(content);
    } catch (const json::exception& error) {
      fail(Code::bad_file, "{} does not have the expected structure: {}", to_utf8(path),
           printable(error.what()));
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", to_utf8(path), error.what());
    }
    return true;
  }

  void read_bare_tokens() {
    is_bare_ = true;
    if (const Path path = folder_ / "tokenizer.model"; is_present(path)) {
      const auto file = MappedFile::open(path);
      try {
        vocabulary_ = read_sentencepiece_model(file->text());
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", to_utf8(path), error.what());
      }
    } else if (is_present(folder_ / "vocab.txt")) {
      vocabulary_ = read_token_lines(read_text(folder_ / "vocab.txt"));
    } else {
      fail(Code::not_found,
           "{} has no tokenizer.json, tokenizer.model or vocab.txt, so it takes token ids but no text: copy "
           "the tokenizer's files from the original model, or have transformers load and save the tokenizer",
           to_utf8(folder_));
    }
    for (const AddedToken& token : std::exchange(vocabulary_.added, {})) {
      added_[token.id] = token;
      added_ids_[vocabulary_.tokens[token.id]] = token.id;
    }
    listed_tokens_ = vocabulary_.tokens.size();
    read_file("added_tokens.json", &FolderReader::read_added_ids);
  }

  void read_added_ids(const json& file) {
    listed_tokens_ += file.size();
    for (const auto& [text, id] : file.get_ref<const json::object_t&>()) {
      // transformers normalises a token that is added to BERT, but not one added to SentencePiece.
      if (!added_ids_.contains(text))
        add_token(id_of(id), {{"content", text}, {"normalized", is_wordpiece()}});
    }
  }

  bool is_wordpiece() const { return vocabulary_.pipeline.algorithm == Algorithm::wordpiece; }

  void read_bare_options(const json& file) {
    if (is_wordpiece())
      vocabulary_.pipeline = bert_pipeline_from(file, "do_lower_case", "tokenize_chinese_chars");
    wants_bos_ = flag(file, "add_bos_token", true);
    wants_eos_ = flag(file, "add_eos_token");
  }

  // What tokenizer.json would have said, as transformers' classes assume it.
  void complete_bare_roles() {
    if (is_wordpiece()) {
      const auto role = [&](const char* key, const char* usual) {
        const auto named = roles_.find(key);
        if (named != roles_.end()) return std::optional(named->second);
        return model_index().find(usual) ? control_token(usual) : std::nullopt;
      };
      vocabulary_.bos = role("cls_token", "[CLS]");
      vocabulary_.eos = role("sep_token", "[SEP]");
      vocabulary_.unk = role("unk_token", "[UNK]");
      vocabulary_.pad = role("pad_token", "[PAD]");
      role("mask_token", "[MASK]");
    } else if (!vocabulary_.scores.empty()) {
      vocabulary_.scores.resize(vocabulary_.tokens.size(), std::ranges::min(vocabulary_.scores));
    }
    vocabulary_.add_bos = is_wordpiece() || (wants_bos_ && vocabulary_.bos);
    vocabulary_.add_eos = is_wordpiece() || wants_eos_;
  }

  void read_tokenizer(const json& file) {
    read_model(file.at("model"), vocabulary_);
    Pipeline& pipeline = vocabulary_.pipeline;
    for_each_step(member(file, "normalizer"), "normalizers", [&](const std::string& type, const json& step) {
      std::ranges::move(read_normalizer(type, step), std::back_inserter(pipeline.normalizer));
    });
    for_each_step(
        member(file, "pre_tokenizer"), "pretokenizers",
        [&](const std::string& type, const json& step) { read_pre_tokenizer(type, step, pipeline); });
    for_each_step(
        member(file, "post_processor"), "processors",
        [&](const std::string& type, const json& step) { read_post_processor(type, step, vocabulary_); });
    for_each_step(member(file, "decoder"), "decoders",
                  [&](const std::string& type, const json& step) { read_decoder(type, step, pipeline); });
    const json& added = member(file, "added_tokens");
    listed_tokens_ = file.at("model").at("vocab").size() + added.size();
    for (const json& token : added) add_token(id_of(token.at("id")), token);
  }

  void add_token(int32_t id, const json& token) {
    check_id_is_near(id, listed_tokens_);
    const bool special = flag(token, "special");
    const std::string& text = text_of(token.at("content"));
    put_token(vocabulary_, id, text, special ? TokenKind::control : TokenKind::user_defined);
    // tokenizer_config.json repeats SentencePiece's own symbols, with options that it does not use.
    if (!special && added_[id].as_spelled) return;
    added_[id] = {id, flag(token, "lstrip"), flag(token, "rstrip"), flag(token, "normalized", !special),
                  flag(token, "single_word")};
    added_ids_[text] = id;
  }

  void read_tokenizer_config(const json& file) {
    const json& listed = member(file, "added_tokens_decoder");
    config_lists_tokens_ = !listed.is_null();
    listed_tokens_ += listed.size();
    for (const auto& entry : listed.items()) add_token(id_of(json::parse(entry.key())), entry.value());
    read_roles(file);
    if (is_bare_) read_bare_options(file);

    const json& chat_template = member(file, "chat_template");
    if (chat_template.is_array()) {
      for (const json& named : chat_template) {
        if (named.at("name") == "default") vocabulary_.chat_template = text_of(named.at("template"));
        if (named.at("name") == "tool_use") vocabulary_.tool_template = text_of(named.at("template"));
      }
    } else if (!chat_template.is_null()) {
      vocabulary_.chat_template = text_of(chat_template);
    }
  }

  // A token that is given a role is a control token, and a new one if the vocabulary lacks it.
  std::optional<int32_t> control_token(const json& token) {
    if (token.is_null()) return std::nullopt;
    const std::string& text = text_of(token.is_object() ? token.at("content") : token);
    if (text.empty()) return std::nullopt;
    const auto [known, is_new] = added_ids_.try_emplace(text);
    int32_t& id = known->second;
    if (is_new) {
      id = model_index().find(text).value_or(static_cast<int32_t>(vocabulary_.tokens.size()));
      added_[id] = {id, flag(token, "lstrip"), flag(token, "rstrip"), flag(token, "normalized"),
                    flag(token, "single_word")};
    }
    // added_tokens.json does not say which of its tokens are special, and so not normalised.
    if (is_bare_ && !config_lists_tokens_) added_[id].normalized = flag(token, "normalized");
    put_token(vocabulary_, id, text, TokenKind::control);
    return id;
  }

  // Few folders need it: most list their control tokens as added ones.
  const TokenIndex& model_index() {
    if (!model_index_) model_index_.emplace(vocabulary_);
    return *model_index_;
  }

  void read_roles(const json& file) {
    for (const char* key :
         {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token"}) {
      if (const auto id = control_token(member(file, key))) roles_[key] = *id;
    }
    // What tokenizer.json itself puts into the ids is kept.
    const auto assign = [&](const char* key, std::optional<int32_t>& role, bool fixed) {
      if (!fixed && roles_.contains(key)) role = roles_[key];
    };
    assign("bos_token", vocabulary_.bos, vocabulary_.add_bos);
    assign("eos_token", vocabulary_.eos, vocabulary_.add_eos);
    assign("unk_token", vocabulary_.unk, vocabulary_.pipeline.unknown_fallback);
    assign("pad_token", vocabulary_.pad, false);
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const json& token : member(file, key)) control_token(token);
    }
  }

  // Each file fills in what the earlier ones left open. Configurations hold -1 and the like for "none".
  void read_generation_ids(const json& file) {
    const auto ids_under = [&](const char* key) {
      std::vector<int32_t> ids;
      for (const json& id : member(file, key)) {  // a lone number is a list of one
        if (id.is_number_unsigned() && id.get<uint64_t>() < vocabulary_.tokens.size())
          ids.push_back(id_of(id));
      }
      return ids;
    };
    if (vocabulary_.end_ids.empty()) vocabulary_.end_ids = ids_under("eos_token_id");
    if (!vocabulary_.eos && !vocabulary_.end_ids.empty()) vocabulary_.eos = vocabulary_.end_ids[0];
    if (const auto ids = ids_under("bos_token_id"); !vocabulary_.bos && !ids.empty())
      vocabulary_.bos = ids[0];
    if (!vocabulary_.suppressed.empty()) return;
    for (const json& id : member(file, "suppress_tokens")) {
      if (id.is_number_unsigned() && id.get<uint64_t>() < max_vocabulary_size)
        vocabulary_.suppressed.push_back(id_of(id));
    }
  }

  void read_model_config(const json& file) {
    read_generation_ids(file);
    // Gemma 4 needs BOS, whether or not its tokenizer adds it.
    if (const json& type = member(file, "model_type");
        type.is_string() && text_of(type).starts_with("gemma4")) {
      read_generation_ids(member(file, "text_config"));
      vocabulary_.add_bos = vocabulary_.bos.has_value();
    }
  }

  // As in transformers, a template's own file replaces all those of tokenizer_config.json.
  void read_template_files() {
    if (const Path path = folder_ / "chat_template.jinja"; is_present(path)) {
      vocabulary_.chat_template = read_text(path);
      vocabulary_.tool_template.clear();
    }
    if (const Path path = folder_ / "additional_chat_templates/tool_use.jinja"; is_present(path)) {
      vocabulary_.tool_template = read_text(path);
    }
  }

  static std::string read_text(const Path& path) {
    const auto file = MappedFile::open(path);
    std::string_view text = file->text();
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    if (!is_valid_utf8(text)) fail(Code::bad_file, "{} is not UTF-8: save it as that", to_utf8(path));
    return replace_all(text, "\r\n", "\n");
  }

  Path folder_;
  Vocabulary vocabulary_;
  std::map<int32_t, AddedToken> added_;
  std::map<std::string, int32_t> added_ids_;
  std::map<std::string, int32_t> roles_;  // by key, such as "cls_token"
  std::optional<TokenIndex> model_index_;
  size_t listed_tokens_ = 0;
  // If so, special_tokens_map.json is a leftover, and transformers ignores it.
  bool config_lists_tokens_ = false;
  bool is_bare_ = false;  // has no tokenizer.json
  bool wants_bos_ = true;
  bool wants_eos_ = false;
};

}  // namespace

bool folder_has_vocabulary(const Path& folder) {
  return is_present(folder / "tokenizer.json") || is_present(folder / "tokenizer.model") ||
         is_present(folder / "vocab.txt");
}

Vocabulary vocabulary_from_folder(const Path& folder) { return FolderReader(folder).read(); }

}  // namespace quern
