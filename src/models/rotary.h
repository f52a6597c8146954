// Rotary positions: their frequencies, with each way of stretching them, and the heads that they turn.
#pragma once

#include "models/decoder.h"
#include "models/linear.h"

namespace quern {

struct RotarySettings {
  int64_t columns;  // of a head, that turn
  float base;
  bool in_halves = true;    // i turns with i + columns / 2, and not with its neighbour
  bool stretched = true;    // as the file's rope.scaling settings and tables of divisors say
  bool rounds_yarn = true;  // unless the file says
};

// Scores do not change when queries and keys are reordered alike, so halves are made neighbours.
class Rotary {
 public:
  Rotary(ModelFile& file, Decoder& decoder, const RotarySettings& settings);
  // The setting `key`, which sizes tables, and so is checked first.
  static int64_t columns_of(const ModelFile& file, std::string_view key, int64_t head_size);
  // With the file's own columns and base.
  static RotarySettings settings_of(const ModelFile& file, int64_t head_size, float usual_base = 10000);

  // Projects, splits into heads, applies the RMS norm if there is one, and turns.
  Value heads(Value x, const Linear& projection, int64_t count, const Scope* norm = nullptr,
              float epsilon = 0) const;
  // For heads whose order something else needs too. Reordering them takes a step of its own.
  Value turn(Value heads) const;
  // From here on, only for the tokens that the decoder wants.
  void narrow(Decoder& decoder) { table_ = decoder.wanted(table_); }

 private:
  RotarySettings settings_;
  Value table_;
};

}  // namespace quern
