// A request's fields, checked as they are read. Each refusal names its field.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/handles.h"
#include "server/json.h"

namespace quern::server {

// Null counts as absent. The object and the names must outlive this.
class Fields {
 public:
  // `path` is the object's place in the request, such as "tools[0]".
  explicit Fields(const Json& object, std::string path = "");

  std::string path_of(std::string_view name) const;

  const Json* find(std::string_view name);
  const Json& require(std::string_view name);
  std::optional<bool> flag(std::string_view name);
  std::optional<std::string> text(std::string_view name);
  std::string required_text(std::string_view name);
  std::optional<double> number(std::string_view name, double least, double most);
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most);
  // One of `words`, by default the first.
  std::string word(std::string_view name, std::initializer_list<std::string_view> words);
  const Json* object(std::string_view name);
  const Json* array(std::string_view name);

  // For a feature that quern lacks. `neutral` is the JSON of the value that asks for nothing.
  void lacks(std::string_view name, std::string_view neutral = "null");
  // For fields that cannot change the result.
  void skip(std::initializer_list<std::string_view> names);
  // Refuses any field that nothing has asked for.
  void finish() const;

 private:
  [[noreturn]] void expected(std::string_view name, std::string_view what) const;

  const Json& object_;
  std::string path_;
  std::vector<std::string_view> known_;
};

// A text, or the tokens of one.
struct Input {
  std::string param;
  std::optional<std::string> text;
  client::Tokens tokens;
};

// Reads a string, an array of ids, or an array of up to `most` of either.
std::vector<Input> read_inputs(Fields& fields, const char* name, size_t most, int64_t vocabulary_size);

}  // namespace quern::server
