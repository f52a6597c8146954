#include <algorithm>
#include <initializer_list>

#include "base/ascii.h"
#include "base/environment.h"
#include "hub/hub.h"

namespace quern {
namespace {

using Names = std::initializer_list<const char*>;

// Empty if none is set.
std::string first_set(Names names) {
  for (const char* name : names) {
    if (auto value = environment_variable(name)) return *value;
  }
  return "";
}

bool is_switched_on(Names names) {
  const std::string value = ascii_upper(first_set(names));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// Replaces $NAME and ${NAME} where the variable is set.
std::string with_variables_expanded(std::string text) {
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braced = text[at + 1] == '{';
    const size_t start = at + (braced ? 2 : 1);
    size_t end = start;
    while (is_ascii_word(text[end]) || text[end] == '_') ++end;
    const auto value = environment_variable(text.substr(start, end - start).c_str());
    if (value && (!braced || text[end] == '}')) {
      text.replace(at, end - at + (braced ? 1 : 0), *value);
      at += value->size();
    } else {
      at = end;
    }
  }
  return text;
}

// Dockerfiles and .env files leave "~" and "$HOME" as they are, and huggingface_hub expands them.
Path path_variable(Names names) {
  std::string text = first_set(names);
  if ((text == "~" || text.starts_with("~/")) && !home_folder().empty()) text.replace(0, 1, home_folder());
  return path_from_utf8(with_variables_expanded(text));
}

// Empty for a user who has no home.
Path hugging_face_home() {
  if (Path home = path_variable({"HF_HOME"}); !home.empty()) return home;
  if (const Path caches = path_variable({"XDG_CACHE_HOME"}); !caches.empty()) return caches / "huggingface";
  return home_folder().empty() ? Path() : path_from_utf8(home_folder()) / ".cache" / "huggingface";
}

Path path_in_home(Names overrides, const char* name) {
  if (Path path = path_variable(overrides); !path.empty()) return path;
  const Path home = hugging_face_home();
  return home.empty() ? home : home / name;
}

std::string find_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token(ascii_trimmed(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  const Path path = path_in_home({"HF_TOKEN_PATH"}, "token");
  std::error_code ignored;
  if (!token.empty() || !is_regular_file(path, ignored)) return token;

  const auto file = MappedFile::open(path);
  std::string_view text = file->text();
  constexpr size_t longest = 16384;
  if (text.size() > longest) {
    fail(Code::bad_file, "{} is too long to be a hub token: remove it, or set HF_TOKEN", to_utf8(path));
  }
  // A token is ASCII, so a byte-order mark and the zeros of UTF-16 can simply go.
  text.remove_prefix(std::min(text.find_first_not_of("\xEF\xBB\xBF\xFF\xFE"), text.size()));
  token = text;
  std::erase(token, '\0');
  return std::string(ascii_trimmed(token));
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  if (auto endpoint = environment_variable("HF_ENDPOINT")) settings.endpoint = *endpoint;
  settings.token = find_token();
  settings.cache = path_in_home({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub");
  settings.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.http_proxy = first_set({"http_proxy", "HTTP_PROXY"});

  settings.ca_folder = path_from_utf8(first_set({"SSL_CERT_DIR"}));
  const Path bundle = path_from_utf8(first_set({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}));
  std::error_code ignored;
  (is_directory(bundle, ignored) ? settings.ca_folder : settings.ca_file) = bundle;
  return settings;
}

}  // namespace quern
