#include "grammar/json_constraint.h"
#include "base/error.h"
namespace quern {
std::shared_ptr<const TokenTrie> make_token_trie(std::span<const std::string_view>) { return {}; }
struct JsonConstraint::State {};
JsonConstraint::JsonConstraint(std::string_view, std::shared_ptr<const TokenTrie>) {
  fail(Code::unsupported, "not built yet");
}
JsonConstraint::JsonConstraint(JsonConstraint&&) noexcept = default;
JsonConstraint::~JsonConstraint() = default;
void JsonConstraint::restrict(std::span<float>) {}
void JsonConstraint::advance(std::string_view) {}
bool JsonConstraint::may_end() const { return true; }
bool JsonConstraint::must_end() const { return true; }
}  // namespace quern
