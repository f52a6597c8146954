#include "jinja/json.h"

#include <nlohmann/json.hpp>

#include "jinja/limits.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

// Builds values from parser events, so that a limit stops the parse where it is passed.
class Builder : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(std::string_view what, size_t& values) : what_(what), values_(values) {}
  const Value& result() const { return open_[0][0]; }

  bool null() override { return add(Value::none()); }
  bool boolean(bool value) override { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) override { return add(Value::integer(value)); }

  bool number_unsigned(uint64_t value) override {
    return value > INT64_MAX ? add(Value::big_integer(std::to_string(value)))
                             : number_integer(static_cast<int64_t>(value));
  }

  bool number_float(double value, const std::string& text) override {
    const bool whole = text.find_first_not_of("-0123456789") == std::string::npos;
    return add(whole ? Value::big_integer(text) : Value::real(value));
  }

  bool string(std::string& value) override {
    MarkedText text;
    append(text, value, true);
    return add(Value::string(std::move(text)));
  }

  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t& /*value*/) override { return false; }  // JSON text has none
  bool start_object(size_t size) override { return start_array(size); }

  bool start_array(size_t /*size*/) override {
    if (open_.size() > JsonReader::max_depth) {
      fail(Code::invalid_argument, "{} nests deeper than the limit of {}", what_, JsonReader::max_depth);
    }
    open_.emplace_back();
    return true;
  }

  bool end_array() override { return add(Value::list(close())); }

  bool end_object() override {
    const Items items = close();
    Dict dict;
    for (size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
    return add(Value::dict(std::move(dict)));
  }

  // The parser's own message quotes the input, which may be long or not UTF-8.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    fail(Code::invalid_argument, "{} is not valid JSON in UTF-8: look near byte {}", what_,
         with_commas(position));
  }

 private:
  bool add(Value value) {
    if (++values_ > JsonReader::max_values) {
      fail(Code::invalid_argument, "{} passes the limit of {} JSON keys and values", what_,
           with_commas(JsonReader::max_values));
    }
    open_.back().push_back(std::move(value));
    return true;
  }

  Items close() {
    Items items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::string_view what_;
  size_t& values_;
  std::vector<Items> open_{
      1};  // the document, then each unfinished array or object; keys and values alternate
};

}  // namespace

Value JsonReader::read(std::string_view json, std::string_view what) {
  if (json.size() > max_bytes) {
    fail(Code::invalid_argument, "{} has {} bytes, more than the limit of {}", what, with_commas(json.size()),
         with_commas(max_bytes));
  }
  Builder builder(what, values_);
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
}

}  // namespace quern::jinja
