// Models from the Hugging Face hub, kept in the cache that huggingface_hub uses too.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/reporter.h"

namespace quern {

struct HubName {
  std::string repository;  // "owner/name"
  std::string quant;       // as the user spelled it; empty if none was given
};

// Reads "owner/name[:QUANT]". Empty for text of any other shape. It does not look at the disk, where a
// relative path may have the same spelling.
std::optional<HubName> parse_hub_name(std::string_view text);

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::string token;  // sent only to the endpoint's own scheme, host and port
  Path cache;         // holds the models--owner--name folders
  bool offline = false;

  Path ca_file;  // empty: libcurl's default
  Path ca_folder;
  std::string http_proxy;  // for http:// addresses; libcurl reads the other proxy variables itself

  int attempts = 5;                                // of one request, not counting those that got further
  std::chrono::milliseconds retry_delay{500};      // doubles with each attempt
  std::chrono::milliseconds stall_timeout{30000};  // of connecting, and of silence afterwards
  std::chrono::milliseconds check_timeout{3000};   // of asking whether a cached model is still current

  // Reads HF_ENDPOINT, HF_TOKEN, HF_TOKEN_PATH, HF_HOME, HF_HUB_CACHE, XDG_CACHE_HOME and HF_HUB_OFFLINE as
  // huggingface_hub does, and the usual CA and proxy variables.
  static HubSettings from_environment();
};

struct HubModel {
  Path path;                // a .gguf file (the first of its shards) or a folder in Hugging Face's layout
  std::string quantise_to;  // the name's QUANT, unchecked, when `path` is a folder; else empty
};

struct HubNeeds {
  bool weights = true;   // without, a folder comes with only its tokenizer and configuration
  bool adapter = false;  // a folder is PEFT's, and not a model's
  // Gets the name's QUANT before a folder is downloaded, and may refuse it by failing.
  std::function<void(std::string_view quant)> check_quant;
};

// Brings the files of the repository's main branch that the model needs into the cache, all from one commit.
// Threads and processes may call it at once, for the same model too. A cancelled or failed download resumes
// in the next call.
HubModel fetch_model(const HubName& name, const HubSettings& settings, const Reporter& reporter,
                     const HubNeeds& needs = {});

}  // namespace quern
