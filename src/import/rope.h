#pragma once

#include "import/transformer.h"

namespace quern {

struct UsualRope {
  double base = 10000;
  std::optional<double> share;  // of a head, that turns; if not set, all of it must
};

// Sets the rope.* keys, and adds the tables where each pair's frequency has a divisor of its own. With
// `layer_kind`, the config may have a rope for each kind of layer, and that one counts.
void import_rope(const Config& config, const Transformer& sizes, ImportedModel& model,
                 const UsualRope& usual = {}, const std::string& layer_kind = "");

}  // namespace quern
