// Follows a `$ref` within its document.
#pragma once

#include <string>
#include <string_view>

#include "grammar/document.h"
#include "grammar/limits.h"

namespace quern::grammar {

struct Subschema {
  const Json* json;
  std::string place;
  bool has_own_base = false;  // it lies under an inner $id, where # no longer means the document

  // `member` is the one that `key` names.
  Subschema within(std::string_view key, const Json& member) const;
};

// Errors name the budget's place.
Subschema follow_reference(const Json& document, std::string_view reference, Budget& budget);

}  // namespace quern::grammar
