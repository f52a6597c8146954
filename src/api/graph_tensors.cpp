#include "api/graph_tensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/boundary.h"
#include "api/describe.h"
#include "api/graph_handles.h"
#include "api/handles.h"
#include "base/printable.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"
#include "quant/codec.h"

namespace quern::api {

NamedTensors::NamedTensors(std::string origin, std::shared_ptr<const TensorSource> source, Metadata metadata)
    : origin_(std::move(origin)),
      source_(std::move(source)),
      metadata_(std::make_shared<Metadata>(std::move(metadata))),
      tensors_(source_->tensors().begin(), source_->tensors().end()) {
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (tensors_[index].shape.empty()) tensors_[index].shape = {1};
    indices_[tensors_[index].name] = index;
  }
}

size_t NamedTensors::index_of(std::string_view name) const {
  if (const auto found = indices_.find(name); found != indices_.end()) return found->second;
  const auto likeness = [&](const TensorInfo& tensor) {
    const std::string& other = tensor.name;
    return (std::ranges::mismatch(name, other).in1 - name.begin()) +
           (std::mismatch(name.rbegin(), name.rend(), other.rbegin(), other.rend()).first - name.rbegin());
  };
  const auto closest = std::ranges::max_element(tensors_, {}, likeness);
  fail(Code::not_found, "there is no tensor {} in {}{}", name, origin_,
       closest == tensors_.end() ? "" : "; the closest name is " + printable(closest->name));
}

size_t NamedTensors::readable(std::string_view name) const {
  const size_t index = index_of(name);
  if (tensors_[index].format == nullptr) {
    fail(Code::unsupported, "{} in {} is {}, which quern cannot decode: save it as F32 or F16", name, origin_,
         tensors_[index].type_name);
  }
  return index;
}

void NamedTensors::add(TensorInfo info, Bytes bytes) {
  indices_[info.name] = tensors_.size();
  tensors_.push_back(std::move(info));
  added_.push_back(std::move(bytes));
}

Bytes NamedTensors::read(size_t index, int64_t first_row, int64_t row_count) const {
  const size_t stored = tensors_.size() - added_.size();
  if (index < stored) return source_->read(index, first_row, row_count);
  const int64_t row_bytes = tensors_[index].format->bytes_for(tensors_[index].columns());
  const Bytes& all = added_[index - stored];
  return {all.data.subspan(first_row * row_bytes, row_count * row_bytes), all.owner};
}

namespace {

using nlohmann::json;

// Each nested setting repeats its parents' keys, so their length has a limit.
constexpr size_t longest_key = 1024;

void add_settings(const json& value, const std::string& key, const Path& file, Metadata& metadata) {
  if (key.size() > longest_key) {
    fail(Code::bad_file, "{} has a setting whose full name is over {} bytes", to_utf8(file), longest_key);
  }
  const auto is_list_of = [&](auto test) { return value.is_array() && std::ranges::all_of(value, test); };
  if (value.is_boolean()) {
    metadata.set(key, value.get<bool>());
  } else if (value.is_number()) {
    metadata.set(key, value.get<double>());
  } else if (value.is_string()) {
    metadata.set(key, value.get<std::string>());
  } else if (is_list_of(&json::is_number)) {
    metadata.set(key, value.get<std::vector<double>>());
  } else if (is_list_of(&json::is_boolean)) {
    metadata.set(key, value.get<std::vector<bool>>());
  } else if (value.is_structured()) {
    for (const auto& item : value.items()) {
      add_settings(item.value(), key.empty() ? item.key() : key + "." + item.key(), file, metadata);
    }
  }
}

// A folder keeps its own names, or a program would break on the day that quern learns its architecture.
NamedTensors tensors_of(const quern_source& source) {
  std::shared_ptr<const TensorSource> tensors =
      source.no_tensors && source.stored ? source.stored : source.tensors();
  const bool as_stored = source.is_folder && tensors == source.stored;
  if (as_stored && !source.no_tensors) tensors = open_safetensors(source.path);
  Metadata metadata = tensors->metadata();
  std::error_code ignored;
  if (const Path config = source.path / "config.json"; as_stored && exists(config, ignored)) {
    add_settings(read_json_file(config), "", config, metadata);
  }
  return {to_utf8(source.path), std::move(tensors), std::move(metadata)};
}

const MetadataValue& setting(const quern_tensors* tensors, const char* key) {
  const NamedTensors& named = required(tensors, "tensors")->named;
  const MetadataValue* value = named.metadata().find(required(key, "key"));
  if (value == nullptr) fail(Code::not_found, "there is no setting {} in {}", key, named.origin());
  return *value;
}

}  // namespace
}  // namespace quern::api

using namespace quern;
using namespace quern::api;

quern_status quern_tensors_open(const quern_source* source, quern_tensors** tensors, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(tensors, "tensors");
    result = new quern_tensors{tensors_of(*required(source, "source"))};
  });
}

void quern_tensors_free(quern_tensors* tensors) { delete tensors; }

quern_status quern_tensors_describe(const quern_tensors* tensors, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    result = hand_over(describe(required(tensors, "tensors")->named));
  });
}

quern_status quern_tensors_get_shape(const quern_tensors* tensors, const char* name, int64_t* shape,
                                     size_t* rank, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(rank, "rank");
    const NamedTensors& named = required(tensors, "tensors")->named;
    const std::vector<int64_t>& extents = named.tensors()[named.index_of(required(name, "name"))].shape;
    if (extents.size() > QUERN_MAX_RANK) fail(Code::unsupported, "{} has over {} axes", name, QUERN_MAX_RANK);
    std::ranges::copy(extents, required(shape, "shape"));
    result = extents.size();
  });
}

quern_status quern_tensors_read(const quern_tensors* tensors, const char* name, float* values, size_t count,
                                quern_error** error) {
  return guarded(error, [&] {
    const NamedTensors& named = required(tensors, "tensors")->named;
    const size_t index = named.readable(required(name, "name"));
    const TensorInfo& info = named.tensors()[index];
    if (std::cmp_not_equal(count, info.rows() * info.columns())) {
      fail(Code::invalid_argument, "{} has {} values, not {}", name, info.rows() * info.columns(), count);
    }
    if (count > 0)
      decode(*info.format, named.read(index, 0, info.rows()).data, {required(values, "values"), count});
  });
}

quern_status quern_tensors_get_numbers(const quern_tensors* tensors, const char* key, double** numbers,
                                       size_t* count, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(numbers, "numbers");
    auto& length = cleared(count, "count");
    const auto as_numbers = [&]<class T>(const T& value) -> std::vector<double> {
      if constexpr (std::is_arithmetic_v<T>) {
        return {static_cast<double>(value)};
      } else if constexpr (std::same_as<T, std::string> || std::same_as<T, std::vector<std::string>>) {
        fail(Code::bad_file, "the setting {} in {} is text, not a number", key, tensors->named.origin());
      } else {
        return std::vector<double>(value.begin(), value.end());
      }
    };
    const std::vector<double> all = std::visit(as_numbers, setting(tensors, key));
    const std::string_view bytes(reinterpret_cast<const char*>(all.data()), all.size() * sizeof(double));
    result = reinterpret_cast<double*>(hand_over(bytes));  // malloc has aligned it
    length = all.size();
  });
}

quern_status quern_tensors_get_text(const quern_tensors* tensors, const char* key, char** text,
                                    quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(text, "text");
    const auto* value = std::get_if<std::string>(&setting(tensors, key));
    if (value == nullptr)
      fail(Code::bad_file, "the setting {} in {} is not one text", key, tensors->named.origin());
    result = hand_over(*value);
  });
}
