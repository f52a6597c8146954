#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

namespace quern {

// The classes' names from a config.json: timm's label_names and label_descriptions, or transformers'
// id2label. Empty if it has none; otherwise one for each class, which is empty where the file leaves a gap.
std::vector<std::string> read_labels(const Path& config_path, int64_t classes);

}  // namespace quern
