#include "grammar/document.h"

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "grammar/limits.h"

namespace quern::grammar {
namespace {

// Json::parse has no limit on depth, and searches and copies an ordered object's members as it grows.
class DocumentBuilder {
 public:
  Json take() { return std::move(open_[0].values[0]); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }
  bool end_array() { return add(close().values); }

  bool key(std::string& name) {
    open_.back().keys.push_back(name);
    if (!open_.back().seen.insert(name).second) malformed(place(), "the key comes twice; keep one");
    return true;
  }

  bool end_object() {
    Container container = close();
    Json::object_t members;
    members.reserve(container.keys.size());
    for (size_t i = 0; i < container.keys.size(); ++i)
      members.emplace_back(std::move(container.keys[i]), std::move(container.values[i]));
    return add(std::move(members));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view reason = error.what();
    fail(Code::invalid_argument, "the schema is not valid JSON ({}): mend it",
         printable(reason.substr(reason.find("] ") + 2)));
  }

 private:
  struct Container {
    Json::array_t values;
    std::vector<std::string> keys;
    std::set<std::string> seen;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > max_schema_depth) refuse_past(place(), max_schema_depth, "levels of JSON");
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::string place() const {
    std::string result = "#";
    for (auto at = open_.begin() + 1; at != open_.end(); ++at)
      result = place_within(result, at->keys.empty() ? std::to_string(at->values.size()) : at->keys.back());
    return result;
  }

  std::vector<Container> open_{1};  // the first holds the document
};

}  // namespace

Json parse_document(std::string_view text) {
  if (text.size() > max_schema_bytes) refuse_past("#", max_schema_bytes, "bytes");
  DocumentBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace quern::grammar
