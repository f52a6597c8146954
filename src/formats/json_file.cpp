#include "formats/json_file.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/file_kind.h"

namespace quern {
namespace {

using nlohmann::json;

struct PythonLiteral {
  std::string_view text;
  double value;
};

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::array<PythonLiteral, 3> python_literals = {
    {{"NaN", std::numeric_limits<double>::quiet_NaN()}, {"Infinity", infinity}, {"-Infinity", -infinity}}};

// Calls visit(position) for each byte outside string literals, and goes on by the count that it returns.
template <class Visit>
void scan_outside_strings(std::string_view text, Visit visit) {
  for (size_t at = 0; at < text.size();) {
    if (text[at] != '"') {
      at += visit(at);
      continue;
    }
    for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    ++at;
  }
}

// The parser has no hook for new literals, so they pass through it as strings that start with a NUL.
json parse_with_python_literals(std::string_view text) {
  std::string standard;
  size_t copied = 0;
  scan_outside_strings(text, [&](size_t at) -> size_t {
    for (const PythonLiteral& literal : python_literals) {
      if (!text.substr(at).starts_with(literal.text)) continue;
      standard.append(text.substr(copied, at - copied)).append(fmt::format(R"("\u0000{}")", literal.text));
      copied = at + literal.text.size();
      return literal.text.size();
    }
    return 1;
  });
  standard.append(text.substr(copied));

  json document = json::parse(std::string_view(standard));
  for (std::vector<json*> pending = {&document}; !pending.empty();) {
    json& value = *pending.back();
    pending.pop_back();
    if (value.is_structured()) {
      for (json& child : value) pending.push_back(&child);
    } else if (const auto* string = value.get_ptr<std::string*>(); string && string->starts_with('\0')) {
      const auto literal =
          std::ranges::find(python_literals, std::string_view(*string).substr(1), &PythonLiteral::text);
      if (literal != python_literals.end()) value = literal->value;
    }
  }
  return document;
}

}  // namespace

json parse_json(std::string_view text, const std::string& name) {
  if (text.size() > max_json_bytes) {
    refuse_other_kind(text, name, FileKind::json);
    fail(Code::bad_file, "{} has {} bytes, past the limit of {} for JSON: check that it is the right file",
         name, with_commas(text.size()), with_commas(max_json_bytes));
  }
  int depth = 0;
  size_t values = 1;
  bool python = false;
  scan_outside_strings(text, [&](size_t at) -> size_t {
    const char c = text[at];
    python |= c == 'N' || c == 'I';
    depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
    values += c == '[' || c == '{' || c == ',' ? 1 : 0;
    if (depth <= max_json_depth && values <= max_json_values) return 1;
    refuse_other_kind(text, name, FileKind::json);
    if (values > max_json_values) {
      fail(Code::bad_file, "{} passes the limit of {} JSON values: check that it is the right file", name,
           with_commas(max_json_values));
    }
    fail(Code::bad_file, "{} is nested more than {} levels deep: check that it is the right file", name,
         max_json_depth);
  });
  try {
    return python ? parse_with_python_literals(text) : json::parse(text);
  } catch (const json::exception& error) {
    refuse_other_kind(text, name, FileKind::json);
    const std::string_view reason = error.what();
    fail(Code::bad_file, "{} is not valid JSON ({}): mend it, or download it again", name,
         printable(reason.substr(reason.find("] ") + 2)));
  }
}

const json& member(const json& object, std::string_view key) {
  static const json missing;
  const auto found = object.find(key);
  return found == object.end() ? missing : *found;
}

json read_json_file(const Path& path) { return parse_json(MappedFile::open(path)->text(), to_utf8(path)); }

}  // namespace quern
