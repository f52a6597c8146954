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

}  // namespace quern
