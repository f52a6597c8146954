#include "grammar/reference.h"

#include <charconv>
#include <nlohmann/json.hpp>

namespace quern::grammar {
namespace {

template <class Number>
bool read_whole(std::string_view text, Number& number, int base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size();
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const bool is_escape =
        text[at] == '%' && at + 2 < text.size() && read_whole(text.substr(at + 1, 2), byte, 16);
    result += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return result;
}

std::string tilde_decoded(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view pair = text.substr(at, 2);
    result += pair == "~1" ? '/' : text[at];
    if (pair == "~0" || pair == "~1") ++at;
  }
  return result;
}

const Json* member_named(const Json& container, const std::string& key) {
  if (size_t index = 0; container.is_array())
    return read_whole(key, index, 10) && index < container.size() ? &container[index] : nullptr;
  const auto found = container.find(key);
  return found == container.end() ? nullptr : &*found;
}

}  // namespace

Subschema Subschema::within(std::string_view key, const Json& member) const {
  const Json* id = member.is_object() ? member_named(member, "$id") : nullptr;
  const bool sets_base = id && id->is_string() && !id->get_ref<const std::string&>().starts_with('#');
  return {&member, place_within(place, key), has_own_base || sets_base};
}

Subschema follow_reference(const Json& document, std::string_view reference, Budget& budget) {
  const std::string pointer = percent_decoded(reference);
  if (reference != "#" && !(reference.starts_with('#') && pointer.starts_with("#/"))) {
    refuse(budget.place(), fmt::format("\"{}\" is no pointer into this schema; put its target in $defs, and "
                                       "refer to #/$defs/NAME",
                                       printable(reference)));
  }
  Subschema target = {&document, "#"};
  for (size_t slash = 1; slash < pointer.size();) {
    const size_t end = std::min(pointer.find('/', slash + 1), pointer.size());
    const std::string key = tilde_decoded(std::string_view(pointer).substr(slash + 1, end - slash - 1));
    const Json* member = member_named(*target.json, key);
    if (!member)
      malformed(budget.place(), fmt::format("there is nothing at \"{}\"; define it", printable(reference)));
    // An ordered object is searched from its start.
    budget.spend(16 + (target.json->size() + member->size()) / 8);
    target = target.within(key, *member);
    slash = end;
  }
  return target;
}

}  // namespace quern::grammar
