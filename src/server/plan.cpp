#include "server/plan.h"

#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "base/printable.h"
#include "server/limits.h"

namespace quern::server {
namespace {

client::Sampling read_sampling(Fields& fields, client::Sampling sampling) {
  const auto read = [&](const char* name, float& target, double least, double most) {
    target = static_cast<float>(fields.number(name, least, most).value_or(target));
  };
  read("temperature", sampling.temperature, 0, 2);
  read("top_p", sampling.top_p, 0, 1);
  read("min_p", sampling.min_p, 0, 1);
  read("repeat_penalty", sampling.repeat_penalty, 1e-6, 1e6);
  read("frequency_penalty", sampling.frequency_penalty, -2, 2);
  read("presence_penalty", sampling.presence_penalty, -2, 2);
  // Other servers' clients send -1 to keep all.
  if (const auto top_k = fields.integer("top_k", -1, INT32_MAX))
    sampling.top_k = static_cast<int32_t>(std::max<int64_t>(*top_k, 0));
  if (const auto window = fields.integer("repeat_last_n", -1, INT32_MAX))
    sampling.penalty_window = static_cast<int32_t>(*window);
  if (const auto seed = fields.integer("seed", INT64_MIN, INT64_MAX))
    sampling.seed = *seed == -1 ? -1 : *seed & INT64_MAX;
  return sampling;
}

std::vector<std::string> read_stop_strings(Fields& fields) {
  const Json* given = fields.find("stop");
  if (given == nullptr) return {};
  std::vector<std::string> stops;
  for (const Json& stop : given->is_array() ? *given : Json::array({*given})) {
    if (!stop.is_string() || stops.size() == most_stop_strings)
      refuse("stop", "stop must be a string, or an array of up to {}", most_stop_strings);
    const std::string& text = stops.emplace_back(stop.get<std::string>());
    if (text.empty() || text.size() > longest_stop_string || text.find('\0') != std::string::npos)
      refuse("stop", "a stop string must have 1 to {} bytes, none of them zero", longest_stop_string);
  }
  return stops;
}

std::vector<quern_logit_bias> read_biases(Fields& fields, int64_t vocabulary_size) {
  const Json* given = fields.object("logit_bias");
  if (given == nullptr) return {};
  std::vector<quern_logit_bias> biases;
  for (const auto& [key, value] : given->items()) {
    int64_t token = -1;
    if (parse_number(key, token).ptr != key.data() + key.size() || token < 0 || token >= vocabulary_size) {
      refuse("logit_bias", "logit_bias has the key \"{}\": give a token's id, from 0 to {}", printable(key),
             vocabulary_size - 1);
    }
    if (!value.is_number() || std::abs(value.get<double>()) > 100)
      refuse("logit_bias", "the logit_bias of token {} must be a number from -100 to 100", token);
    biases.push_back({static_cast<int32_t>(token), value.get<float>()});
  }
  return biases;
}

std::optional<Schema> read_format(Fields& fields) {
  const Json* given = fields.object("response_format");
  if (given == nullptr) return std::nullopt;
  Fields format(*given, "response_format");
  format.require("type");
  const std::string type = format.word("type", {"text", "json_object", "json_schema"});
  std::optional<Schema> schema;
  if (type == "json_object") schema = {R"({"type":"object"})", "response_format"};
  if (type == "json_schema") {
    Fields wrapper(format.require("json_schema"), format.path_of("json_schema"));
    wrapper.skip({"name", "description", "strict"});  // every schema is kept to
    schema = {wrapper.require("schema").dump(), wrapper.path_of("schema")};
    wrapper.finish();
  }
  format.finish();
  return schema;
}

}  // namespace

Plan read_plan(Fields& fields, const Visit& visit) {
  visit.check_name(fields.text("model"));
  Plan plan{.choices = fields.integer("n", 1, most_choices).value_or(1),
            .is_streamed = fields.flag("stream").value_or(false),
            .max_tokens = fields.integer("max_tokens", -1, INT64_MAX).value_or(visit.settings.max_tokens),
            .sampling = read_sampling(fields, visit.settings.sampling),
            .ignores_end = fields.flag("ignore_eos").value_or(false),
            .stop_strings = read_stop_strings(fields),
            .biases = read_biases(fields, visit.model.facts().vocabulary_size),
            .format = read_format(fields)};
  if (const Json* given = fields.object("stream_options")) {
    Fields options(*given, "stream_options");
    plan.streams_usage = options.flag("include_usage").value_or(false);
    options.lacks("include_obfuscation", "false");
    options.finish();
  }
  fields.lacks("cache_prompt", "true");
  fields.skip({"user"});
  return plan;
}

}  // namespace quern::server
