// POST /v1/embeddings
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "server/fields.h"
#include "server/limits.h"
#include "server/visit.h"

namespace quern::server {
namespace {

std::string base64(std::span<const std::byte> bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(bytes.size() - start, 3);
    uint32_t group = 0;
    for (size_t index = 0; index < count; ++index)
      group |= std::to_integer<uint32_t>(bytes[start + index]) << (16 - 8 * index);
    for (size_t index = 0; index < 4; ++index)
      text += index <= count ? digits[group >> (18 - 6 * index) & 63] : '=';
  }
  return text;
}

std::string vector_json(std::span<const float> vector, bool as_base64) {
  static_assert(std::endian::native == std::endian::little);
  if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
    fail(Code::internal, "a vector is not finite: `quern verify` finds the step at fault");
  return as_base64 ? '"' + base64(std::as_bytes(vector)) + '"' : fmt::format("[{}]", fmt::join(vector, ","));
}

client::Tokens tokens_to_embed(Input input, const ServedModel& model) {
  if (input.text && input.text->empty()) refuse(input.param, "{} is empty: give some text", input.param);
  try {
    if (input.text) input.tokens = model.vocabulary().encode(*input.text, QUERN_ADD_SPECIAL);
    if (input.tokens.empty()) fail(Code::invalid_argument, "{} has no tokens: give some text", input.param);
    if (std::ssize(input.tokens) > model.facts().context_tokens) {
      fail(Code::context_full, "{} has {} tokens and the most is {}: shorten it, or split it", input.param,
           input.tokens.size(), model.facts().context_tokens);
    }
  } catch (const Error& error) {
    blame(input.param, error);
  }
  return std::move(input.tokens);
}

}  // namespace

Response embeddings_endpoint(const std::shared_ptr<Visit>& visit) {
  const ServedModel& model = visit->model;
  const Json body = parse_json(visit->read_body());
  Fields fields(body);
  visit->check_name(fields.text("model"));
  const bool as_base64 = fields.word("encoding_format", {"float", "base64"}) == "base64";
  const auto width = static_cast<size_t>(model.facts().dimensions);
  fields.lacks("dimensions",
               std::to_string(width));  // no model's files say whether a shorter vector would serve
  fields.skip({"user"});
  std::vector<Input> inputs =
      read_inputs(fields, "input", most_embedding_inputs, model.facts().vocabulary_size);
  fields.finish();

  client::Tokens all;
  std::vector<size_t> lengths;
  for (Input& input : inputs) {
    const client::Tokens tokens = tokens_to_embed(std::move(input), model);
    lengths.push_back(tokens.size());
    all.insert(all.end(), tokens.begin(), tokens.end());
  }
  std::vector<float> vectors(lengths.size() * width);
  const quern_texts texts{sizeof texts, visit->reporter(), lengths.size(), lengths.data(),
                          all.data(),   vectors.data(),    vectors.size()};
  visit->engine->turns.take([&] { visit->check(); },
                            [&] { client::call(quern_embed, visit->engine->embedder.get(), &texts); });

  std::string text = R"({"object":"list","data":[)";
  for (size_t index = 0; index < lengths.size(); ++index) {
    text += fmt::format(R"({}{{"object":"embedding","index":{},"embedding":{}}})", index > 0 ? "," : "",
                        index, vector_json(std::span(vectors).subspan(index * width, width), as_base64));
  }
  text += fmt::format(R"(],"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}}})",
                      json_string(model.name()), all.size());
  return {std::move(text)};
}

}  // namespace quern::server
