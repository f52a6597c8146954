#include "backends/webgpu/wgsl.h"

#include <algorithm>

#include "backends/shaders/code.h"
#include "base/error.h"
#include "base/numbers.h"

namespace quern::webgpu {
namespace {

// Moves `text` past the first `open` and the `close` after it, and gives what lies between them.
std::string_view take_between(std::string_view& text, std::string_view open, std::string_view close) {
  const size_t start = text.find(open);
  const size_t end = start == std::string_view::npos ? start : text.find(close, start + open.size());
  if (end == std::string_view::npos)
    fail(Code::internal, "a shader lacks \"{}\": use the Slang that quern names", open);
  const std::string_view inside = text.substr(start + open.size(), end - start - open.size());
  text.remove_prefix(end + close.size());
  return inside;
}

int64_t integer_between(std::string_view& text, std::string_view open, std::string_view close) {
  int64_t number = 0;
  parse_number(take_between(text, open, close), number);
  return number;
}

std::string_view code_of(std::string_view shader) {
  const auto found = std::ranges::find(shaders::all_wgsl(), shader, &shaders::Text::name);
  if (found == shaders::all_wgsl().end()) fail(Code::internal, "there is no shader {}", shader);
  return found->text;
}

// Slang states each member's alignment.
void add_places(std::string_view code, std::string_view type, int64_t& offset,
                std::vector<uint32_t>& places) {
  if (type == "u32" || type == "i32" || type == "f32") {
    places.push_back(static_cast<uint32_t>(offset / 4));
    offset += 4;
  } else if (type.starts_with("array<")) {
    const std::string_view element = take_between(type, "<", ",");
    for (int64_t left = integer_between(type, "(", ")"); left > 0; --left)
      add_places(code, element, offset, places);
  } else {
    std::string_view rest = code;
    std::string_view members = take_between(rest, fmt::format("struct {}\n", type), "}");
    while (members.find('@') != std::string_view::npos) {
      offset = round_up(offset, integer_between(members, "@align(", ")"));
      add_places(code, take_between(members, ": ", ",\n"), offset, places);
    }
    offset = round_up(offset, 16);
  }
}

}  // namespace

std::string source_of(const shaders::Kernel& kernel) {
  std::string_view rest = code_of(kernel.shader);
  std::string source;
  for (size_t at = 0; (at = rest.find("@id(")) != std::string_view::npos;) {
    source += rest.substr(0, at);
    const uint32_t value = kernel.constant(static_cast<uint32_t>(integer_between(rest, "@id(", ")")));
    const std::string_view name = take_between(rest, "override ", ":");
    source += fmt::format("const {}= {}({}u);", name, take_between(rest, " ", " "), value);
    take_between(rest, "=", ";");
  }
  source += rest.substr(0, rest.find("@workgroup_size"));
  take_between(rest, "@workgroup_size", "fn main(");
  source += fmt::format("@workgroup_size({}) fn main(", kernel.threads);
  // Slang has no names for these: slang/across.slang reads them from a variable.
  if (source.find("subgroup_place") != std::string::npos) {
    const std::string_view parameters = take_between(rest, "", "{");
    source = "var<private> subgroup_place: vec3u;\n" + source;
    source += fmt::format(
        "@builtin(subgroup_id) subgroup: u32, @builtin(num_subgroups) subgroups: u32, "
        "@builtin(subgroup_invocation_id) lane: u32, {}{{ subgroup_place = vec3(subgroup, subgroups, lane);",
        parameters);
  }
  source += rest;
  // Directives come first.
  for (const std::string_view directive : {"enable f16;", "enable subgroups;"}) {
    if (const size_t at = source.find(directive); at != std::string::npos)
      source.erase(at, directive.size()).insert(0, directive);
  }
  return source;
}

std::vector<uint32_t> job_places(std::string_view shader) {
  const std::string_view code = code_of(shader);
  std::string_view rest = code;
  take_between(rest, "var<uniform>", " ");
  int64_t offset = 0;
  std::vector<uint32_t> places;
  add_places(code, take_between(rest, ": ", ";"), offset, places);
  return places;
}

}  // namespace quern::webgpu
