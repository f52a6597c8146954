// The strings that a `pattern` or a `format` admits.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/language.h"

namespace quern::grammar {

// Those in which a search finds it. Errors name the budget's place.
Language pattern_language(std::string_view source, Budget& budget);

// Empty for a format that is only an annotation.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace quern::grammar
