// What GGUF leaves unsaid about tokens, or spells in its own way.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "text/vocabulary.h"

namespace quern {

// GGUF has no list of added tokens: this is the one that the kinds and the model's family imply, by id.
std::vector<AddedToken> implied_added_tokens(const Vocabulary& vocabulary, const Metadata& metadata);

// WordPiece marks the tokens that continue a word ("##ing"); GGUF marks those that start one ("▁grind").
std::string wordpiece_from_gguf(const std::string& token, TokenKind kind);
std::string wordpiece_to_gguf(const std::string& token, TokenKind kind);

// llama.cpp knows Phi-3's tokenizer by "phi3" or "phi-3" in general.name, and then refuses a file that lacks
// that tokenizer's tokens. So the name gains the word, or has it spelled "phi 3".
std::string name_for_llama_cpp(const Vocabulary& vocabulary, const Metadata& metadata);

}  // namespace quern
