#include "models/model_file.h"

#include <fmt/ranges.h>

#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "base/printable.h"
#include "quant/codec.h"

namespace quern {
namespace {

constexpr int64_t largest_count = int64_t{1} << 24;

template <class T>
T required(const std::string& key, std::optional<T> value, std::optional<T> fallback) {
  if (value) return *value;
  if (fallback) return *fallback;
  fail(Code::bad_file, "the model lacks the setting {}: convert or download it again", key);
}

int64_t checked_count(const std::string& key, std::optional<int64_t> found, std::optional<int64_t> fallback) {
  const int64_t value = required(key, found, fallback);
  if (value != fallback && (value < 1 || value > largest_count)) {
    fail(Code::bad_file, "the setting {} is {}, outside 1 to {}: the model is damaged, download it again",
         key, value, largest_count);
  }
  return value;
}

template <class T>
T entry_for(int64_t layer, const std::string& key, const std::vector<T>& list) {
  if (layer >= std::ssize(list))
    fail(Code::bad_file, "the setting {} has no entry for layer {}: convert or download the model again", key,
         layer);
  return list[layer];
}

std::string type_problem(const TensorInfo& tensor) {
  return fmt::format("{} is stored as {}, which quern cannot decode: use another quantisation",
                     printable(tensor.name), tensor.type_name);
}

}  // namespace

ModelFile::ModelFile(const TensorSource& source, ir::Builder& builder)
    : source_(source),
      builder_(builder),
      architecture_(required<std::string>("general.architecture",
                                          source.metadata().string("general.architecture"), {})) {
  for (const TensorInfo& tensor : source.tensors()) tensors_[tensor.name] = &tensor;
}

int64_t ModelFile::count(std::string_view key, std::optional<int64_t> fallback) const {
  return checked_count(key_for(key), source_.metadata().integer(key_for(key)), fallback);
}

int64_t ModelFile::count_in(int64_t layer, std::string_view key, std::optional<int64_t> fallback) const {
  const std::string name = key_for(key);
  if (!source_.metadata().is_array(name)) return count(key, fallback);
  return checked_count(
      name, entry_for(layer, name, source_.metadata().integers(name).value_or(std::vector<int64_t>())), {});
}

bool ModelFile::marks(int64_t layer, std::string_view key, int64_t usual_period) const {
  const auto* flags = std::get_if<std::vector<bool>>(source_.metadata().find(key_for(key)));
  return flags != nullptr ? entry_for(layer, key_for(key), *flags)
                          : (layer + 1) % count(key, usual_period) != 0;
}

float ModelFile::real(std::string_view key, std::optional<float> fallback) const {
  const double value = required<double>(key_for(key), source_.metadata().real(key_for(key)), fallback);
  if (!(value >= 0 && value < 1e38)) {
    fail(Code::bad_file, "the setting {} is {}: the model is damaged, download it again", key_for(key),
         value);
  }
  return static_cast<float>(value);
}

bool ModelFile::flag(std::string_view key, bool fallback) const {
  return source_.metadata().boolean(key_for(key)).value_or(fallback);
}

std::string ModelFile::text(std::string_view key, std::string_view fallback) const {
  return source_.metadata().string(key_for(key)).value_or(std::string(fallback));
}

const TensorInfo* ModelFile::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

const TensorInfo* ModelFile::expect(const std::string& name, const std::vector<int64_t>& shape) {
  const TensorInfo* tensor = find(name);
  if (tensor == nullptr) {
    note_problem(name + " is missing");
  } else if (tensor->format == nullptr) {
    note_problem(type_problem(*tensor));
  } else if (tensor->shape != shape) {
    note_problem(fmt::format("{} is [{}] but the model's settings call for [{}]", name,
                             fmt::join(tensor->shape, " x "), fmt::join(shape, " x ")));
  } else {
    return tensor;
  }
  return nullptr;
}

ir::Weight ModelFile::stored(const std::string& name, const std::vector<int64_t>& shape) {
  const TensorInfo* tensor = expect(name, shape);
  if (tensor != nullptr) {
    used_.insert(tensor);
    parameters_ += tensor->rows() * tensor->columns();
    weight_bytes_ += tensor->bytes();
  }
  return {name,
          tensor != nullptr ? tensor->format : &format::f32,
          ir::Kind::weight,
          {shape.begin(), shape.end()}};
}

ir::Value ModelFile::as_floats(ir::Weight weight) const {
  weight.kind = ir::Kind::floats;
  return builder_.add(std::move(weight));
}

ir::Value ModelFile::matrix(const std::string& name, int64_t rows, int64_t columns) {
  return builder_.add(stored(name, {rows, columns}));
}

ir::Value ModelFile::floats(const std::string& name, const std::vector<int64_t>& shape) {
  return as_floats(stored(name, shape));
}

void ModelFile::pass_over(std::string_view prefix) {
  for (auto next = tensors_.lower_bound(prefix); next != tensors_.end() && next->first.starts_with(prefix);
       ++next)
    used_.insert(next->second);
}

std::optional<std::vector<float>> ModelFile::numbers(const std::string& name, int64_t length) {
  const TensorInfo* tensor = find(name) == nullptr ? nullptr : expect(name, {length});
  if (tensor == nullptr) return std::nullopt;
  std::vector<float> values(length);
  decode(*tensor->format, source_.read(tensor - source_.tensors().data(), 0, 1).data, values);
  return values;
}

std::vector<std::string> ModelFile::unused_tensors() const {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : source_.tensors()) {
    if (tensor.name.starts_with("blk.") && !used_.contains(&tensor)) names.push_back(tensor.name);
  }
  return names;
}

void ModelFile::note_undecodable_tensors() {
  for (const TensorInfo& tensor : source_.tensors()) {
    if (tensor.format == nullptr) note_problem(type_problem(tensor));
  }
}

void ModelFile::build(const std::function<void()>& add_nodes) {
  try {
    add_nodes();
  } catch (const Error& error) {
    if (error.code() != Code::invalid_argument) throw;
    note_problem(fmt::format("its settings do not fit together: {}", error.what()));
  }
  fail_if_problems();
}

void ModelFile::fail_if_problems() const {
  if (problems_.empty()) return;
  // Layers repeat a problem, so those that differ only in the layer's number share a line.
  std::vector<std::pair<std::string, std::string>> lines;
  std::unordered_map<std::string, size_t> line_of;
  for (const std::string& problem : problems_) {
    const size_t end = problem.starts_with("blk.") ? problem.find('.', 4) : std::string::npos;
    const bool in_layer = end != std::string::npos;
    const auto [line, is_new] = line_of.emplace(in_layer ? problem.substr(end) : problem, lines.size());
    if (is_new) {
      lines.emplace_back(problem, "");
    } else if (in_layer) {
      std::string& others = lines[line->second].second;
      others += (others.empty() ? "; likewise in layers " : ", ") + problem.substr(4, end - 4);
    }
  }
  std::string message = "this model cannot be run:";
  for (const auto& [problem, others] : lines) message.append("\n  ").append(problem).append(others);
  if (std::ranges::any_of(source_.tensors(),
                          [](const TensorInfo& tensor) { return tensor.format == nullptr; })) {
    message += "\nThe types that work are";
    for (const Format* format : format::all)
      message.append(format == format::all[0] ? " " : ", ").append(format->name);
  }
  throw Error(Code::unsupported, message);
}

}  // namespace quern
