#include "text/gguf_tokens.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace quern {
namespace {

size_t find_phi3(std::string_view name) {
  const std::string lower = ascii_lower(name);
  return std::min(lower.find("phi-3"), lower.find("phi3"));
}

// Some releases of Phi-3 are laid out as Llama, and keep only the name. Phi-4 has the architecture,
// but a byte-level vocabulary.
bool has_phi_markers(const Vocabulary& vocabulary, const Metadata& metadata) {
  const bool is_phi = metadata.string("general.architecture") == "phi3" ||
                      find_phi3(metadata.string("general.name").value_or("")) != std::string::npos;
  return is_phi && !vocabulary.pipeline.is_byte_level() &&
         std::ranges::count(vocabulary.tokens, "<|assistant|>") > 0;
}

bool phi_strips_after(std::string_view token) {
  return token == "</s>" || (token.starts_with("<|") && token != "<|endoftext|>");
}

}  // namespace

std::vector<AddedToken> implied_added_tokens(const Vocabulary& vocabulary, const Metadata& metadata) {
  const Pipeline& pipeline = vocabulary.pipeline;
  const bool is_phi = has_phi_markers(vocabulary, metadata);
  const bool is_wordpiece = pipeline.algorithm == Algorithm::wordpiece;
  const bool keeps_spaces_as_marks = !pipeline.is_byte_level() && !pipeline.has_dummy_prefix();
  std::vector<AddedToken> added;
  for (int32_t id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    const bool user_defined = vocabulary.kinds[id] == TokenKind::user_defined;
    if (!user_defined && !is_control(vocabulary.kinds[id])) continue;
    const std::string& token = vocabulary.tokens[id];
    // Gemma's runs of spaces are stored as spaces, but SentencePiece finds them among the marks.
    const bool holds_marks = keeps_spaces_as_marks && token.find(' ') != std::string::npos;
    added.push_back({.id = id,
                     .rstrip = is_phi && phi_strips_after(token),
                     .normalized = user_defined && (is_wordpiece || holds_marks)});
  }
  return added;
}

std::string name_for_llama_cpp(const Vocabulary& vocabulary, const Metadata& metadata) {
  constexpr std::array needed = {"<unk>", "<s>", "</s>", "<|endoftext|>"};
  const bool fits =
      !vocabulary.pipeline.is_byte_level() && std::ranges::all_of(needed, [&](const char* token) {
        return std::ranges::count(vocabulary.tokens, token) > 0;
      });
  std::string name = metadata.string("general.name").value_or("");
  if (fits && metadata.string("general.architecture") == "phi3" && find_phi3(name) == std::string::npos)
    return name + " (Phi3)";
  for (size_t place = 0; !fits && (place = find_phi3(name)) != std::string::npos;)
    name.replace(place + 3, name[place + 3] == '-' ? 1 : 0, " ");
  return name;
}

std::string wordpiece_from_gguf(const std::string& token, TokenKind kind) {
  if (is_control(kind)) return token;
  if (token.starts_with(space_mark) && token != space_mark) return token.substr(space_mark.size());
  // Early files leave "[unused0]" and the like unmarked.
  const bool bracketed = token.starts_with('[') && token.ends_with(']');
  return kind != TokenKind::normal || bracketed ? token : std::string(continuation_mark) + token;
}

std::string wordpiece_to_gguf(const std::string& token, TokenKind kind) {
  if (is_control(kind)) return token;
  const bool continues = kind == TokenKind::normal && token.starts_with(continuation_mark);
  return continues ? token.substr(continuation_mark.size()) : std::string(space_mark) + token;
}

}  // namespace quern
