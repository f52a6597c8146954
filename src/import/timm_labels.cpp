#include "import/timm_labels.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/json_file.h"

namespace quern {
namespace {

using nlohmann::json;

const json& setting(const json& config, std::string_view key) {
  const json& outer = member(config, key);
  return outer.is_null() ? member(member(config, "pretrained_cfg"), key) : outer;
}

// transformers fills id2label with these when it knows no names.
bool are_placeholders(const std::vector<std::string>& labels) {
  for (size_t index = 0; index < labels.size(); ++index) {
    if (labels[index] != fmt::format("LABEL_{}", index)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> read_labels(const Path& config_path, int64_t classes) {
  const json config = read_json_file(config_path);
  for (const char* key : {"label_names", "labels", "id2label"}) {
    const json& names = setting(config, key);
    if (names.empty()) continue;
    const auto require = [&](bool holds) {
      if (holds) return;
      fail(Code::bad_file, "{} in {} does not name the model's {} classes: mend or remove it", key,
           to_utf8(config_path), classes);
    };
    require(names.is_object() || (names.is_array() && std::ssize(names) == classes));
    std::vector<std::string> labels(classes);
    for (const auto& item : names.items()) {
      const std::string& place = item.key();
      size_t index = 0;
      const auto [end, error] = std::from_chars(place.data(), place.data() + place.size(), index);
      require(error == std::errc() && end == place.data() + place.size() && index < labels.size());
      require(item.value().is_string() || item.value().is_number());
      const std::string name =
          item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
      const json& description = member(setting(config, "label_descriptions"), name);
      labels[index] = description.is_string() ? description.get<std::string>() : name;
    }
    if (!are_placeholders(labels)) return labels;
  }
  return {};
}

}  // namespace quern
