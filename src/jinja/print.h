// Values as text, spelled as Python spells them. What a literal character turns into is literal too.
#pragma once

#include "jinja/limits.h"
#include "jinja/value.h"

namespace quern::jinja {

void append_str(MarkedText& out, const Value& value);
MarkedText to_text(const Value& value);

// The options of json.dumps.
struct JsonStyle {
  bool ascii = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator{", "};
  MarkedText key_separator{": "};
};

MarkedText to_json(const Value& value, const JsonStyle& style, Budget& budget);

// `pattern % values`, with %s, %r, %d and %% only.
MarkedText format_percent(const MarkedText& pattern, const Items& values);
// `pattern.format(...)`, with {}, {0} and {name} only.
MarkedText format_braces(const MarkedText& pattern, const Arguments& arguments);

}  // namespace quern::jinja
