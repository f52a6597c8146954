#include "import/import.h"

#include "base/error.h"
#include "formats/safetensors.h"
#include "import/families.h"

namespace quern {
namespace {

const Family& family_of(const Config& config) {
  // timm writes no model type. This is the one that transformers gives its models.
  const bool is_timm = !config.is_set("model_type") && config.is_set("architecture");
  if (!is_timm && !config.is_set("model_type")) {
    fail(Code::unsupported, "config.json gives no model_type, so it is no model that quern knows");
  }
  const std::string model_type = is_timm ? "timm_wrapper" : config.text("model_type", std::nullopt);
  std::string supported;
  for (const Family& family : families) {
    if (family.model_type == model_type) return family;
    supported.append(supported.empty() ? "" : ", ").append(family.model_type);
  }
  config.refuse("model_type", supported);
}

// The folder's name, or NAME for the hub cache's models--OWNER--NAME/snapshots/COMMIT.
std::string model_name(const Path& folder) {
  const Path path = real_path(folder);
  const std::string repository = to_utf8(path.parent_path().parent_path().filename());
  if (path.parent_path().filename() == "snapshots" && repository.starts_with("models--")) {
    return repository.substr(repository.rfind("--") + 2);
  }
  return to_utf8(path.filename());
}

}  // namespace

std::shared_ptr<const TensorSource> import_folder(const Path& folder) {
  const Path config_path = folder / "config.json";
  std::error_code ignored;
  if (status(config_path, ignored).type() == std::filesystem::file_type::not_found) {
    if (exists(folder / "adapter_config.json", ignored)) {
      fail(
          Code::not_found,
          "{} holds an adapter, and no model: name the model that it was made for, and give this with --lora",
          to_utf8(folder));
    }
    fail(Code::not_found, "{} is no folder with a config.json: name a model's own folder, or a .gguf file",
         to_utf8(folder));
  }
  const Config config = Config::read(config_path);
  const Family& family = family_of(config);
  if (const std::optional<Config> quantised = config.section("quantization_config");
      quantised && (family.model_type != "gpt_oss" || quantised->text("quant_method", "") != "mxfp4")) {
    config.refuse("quantization_config",
                  "F32, F16 and BF16 checkpoints, gpt-oss's MXFP4, and quantised GGUF files");
  }
  auto model = std::make_shared<ImportedModel>(open_safetensors(folder), std::string(family.body_prefix),
                                               std::string(family.architecture), model_name(folder), folder);
  family.describe(config, *model);
  return model;
}

}  // namespace quern
