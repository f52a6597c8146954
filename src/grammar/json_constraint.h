// Keeps a reply within a JSON schema, by ruling out the tokens that would leave it.
#pragma once

#include <memory>
#include <span>
#include <string_view>

namespace quern {

// A vocabulary, arranged so that tokens with a common start are tried together. Immutable.
class TokenTrie;
// `pieces` are the tokens' bytes, by id. An empty one is never allowed.
std::shared_ptr<const TokenTrie> make_token_trie(std::span<const std::string_view> pieces);

// Immutable. A schema that is malformed or that nothing satisfies is Code::invalid_argument, and a keyword
// that cannot be guaranteed is Code::unsupported. Both name the place.
struct CompiledSchema;
std::shared_ptr<const CompiledSchema> compile_json_schema(std::string_view schema);

// For one thread at a time.
class JsonConstraint {
 public:
  JsonConstraint(std::shared_ptr<const CompiledSchema> schema, std::shared_ptr<const TokenTrie> tokens);
  JsonConstraint(std::string_view schema, std::shared_ptr<const TokenTrie> tokens)
      : JsonConstraint(compile_json_schema(schema), std::move(tokens)) {}
  JsonConstraint(JsonConstraint&&) noexcept;
  ~JsonConstraint();

  // Sets to minus infinity the logit of each token that cannot come next, those past the vocabulary too.
  void restrict(std::span<float> logits);
  // By a token that restrict() has allowed.
  void advance(std::string_view piece);

  bool may_end() const;   // the text so far is a whole value that satisfies the schema
  bool must_end() const;  // and nothing can follow it

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quern
