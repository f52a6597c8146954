// A model file as an architecture sees it: settings and weights by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "formats/tensor_source.h"
#include "ir/builder.h"

namespace quern {

// A tensor that is missing, misshapen or undecodable is noted and replaced by a stand-in, so that an
// architecture needs no error checks and the user hears of every problem at once.
class ModelFile {
 public:
  ModelFile(const TensorSource& source, ir::Builder& builder);

  const TensorSource& source() const { return source_; }
  ir::Builder& builder() const { return builder_; }
  const std::string& architecture() const { return architecture_; }

  // Settings are named without their "architecture." prefix. With no fallback, they must be there.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  // Of a setting that may be a list, with an entry for each layer.
  int64_t count_in(int64_t layer, std::string_view key, std::optional<int64_t> fallback = {}) const;
  // Whether the setting, a list of flags, marks the layer. If it is a period, it marks all but the last of
  // each.
  bool marks(int64_t layer, std::string_view key, int64_t usual_period) const;
  float real(std::string_view key, std::optional<float> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  const TensorInfo* find(std::string_view name) const;
  // Not yet in the graph.
  ir::Weight stored(const std::string& name, const std::vector<int64_t>& shape);
  ir::Value as_floats(ir::Weight weight) const;
  ir::Value matrix(const std::string& name, int64_t rows, int64_t columns);
  // Decoded on load, so that any op can read it.
  ir::Value floats(const std::string& name, const std::vector<int64_t>& shape);
  // The values of a small tensor, if it is there.
  std::optional<std::vector<float>> numbers(const std::string& name, int64_t length);

  // Tensors whose names start so are known to be of no use.
  void pass_over(std::string_view prefix);
  void note_problem(std::string problem) { problems_.push_back(std::move(problem)); }
  void note_undecodable_tensors();
  void fail_if_problems() const;
  // Runs `add_nodes`, and then fails if there is any problem. A node that the builder refuses is one more.
  void build(const std::function<void()>& add_nodes);

  // Tensors of layers that the architecture did not ask for.
  std::vector<std::string> unused_tensors() const;

  int64_t parameters() const { return parameters_; }
  int64_t weight_bytes() const { return weight_bytes_; }

 private:
  std::string key_for(std::string_view key) const { return architecture_ + "." + std::string(key); }
  const TensorInfo* expect(const std::string& name, const std::vector<int64_t>& shape);

  const TensorSource& source_;
  ir::Builder& builder_;
  std::string architecture_;
  std::map<std::string_view, const TensorInfo*> tensors_;
  std::unordered_set<const TensorInfo*> used_;
  std::vector<std::string> problems_;
  int64_t parameters_ = 0;
  int64_t weight_bytes_ = 0;
};

// The tensors whose names share a prefix, such as one layer's.
struct Scope {
  ModelFile* file;
  std::string prefix;

  Scope operator[](std::string_view name) const { return {file, prefix + std::string(name) + "."}; }
  Scope layer(int64_t index) const { return (*this)["blk"][std::to_string(index)]; }
  bool has(std::string_view name) const { return file->find(prefix + std::string(name)) != nullptr; }
  ir::Value matrix(int64_t rows, int64_t columns) const {
    return file->matrix(prefix + "weight", rows, columns);
  }
  ir::Value vector(std::string_view name, int64_t length) const {
    return file->floats(prefix + std::string(name), {length});
  }
};

}  // namespace quern
