#include "formats/gguf_header.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/file_kind.h"
#include "formats/gguf_layout.h"

namespace quern::gguf {
namespace {

std::string name_of_lacking_type(uint32_t type) {
  static constexpr auto names = std::to_array<std::pair<uint32_t, std::string_view>>(
      {{9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"}});
  for (const auto& [number, name] : names) {
    if (number == type) return std::string(name);
  }
  return fmt::format("unknown type {}", type);
}

// Nothing is allocated for a count until the bytes that it stands for are known to be there.
class Parser {
 public:
  Parser(FileParts content, const std::string& name) : content_(std::move(content)), name_(name) {}

  Header parse() {
    check_magic();
    check_version();
    const uint64_t tensor_count = count("tensors", max_tensors);
    const uint64_t key_count = count("metadata keys", max_keys);
    Header header;
    for (uint64_t i = 0; i < key_count; ++i) read_entry(header.metadata);
    const int64_t alignment = header.metadata.integer(alignment_key).value_or(default_alignment);
    if (alignment <= 0 || alignment > UINT32_MAX) damaged(fmt::format("gives an alignment of {}", alignment));
    for (uint64_t i = 0; i < tensor_count; ++i) header.tensors.push_back(read_tensor(alignment));
    header.data_start = round_up(static_cast<int64_t>(position_), alignment);
    return header;
  }

 private:
  [[noreturn]] void damaged(std::string_view fault) const {
    fail(Code::bad_file, "{}: {} {}: the file is damaged, download it again", name_,
         subject_.empty() ? "the header" : printable(subject_), fault);
  }

  [[noreturn]] void fail_to_take(uint64_t size) const {
    if (size > content_.size() - position_) {
      fail(Code::bad_file, "{} ends inside its header, after {} bytes: it is cut short, download it again",
           name_, with_commas(content_.size()));
    }
    damaged(fmt::format("goes past the header's limit of {} bytes", with_commas(max_header_bytes)));
  }

  std::string_view take(uint64_t size) {
    if (size > std::min<uint64_t>(content_.size(), max_header_bytes) - position_) fail_to_take(size);
    return content_.at(std::exchange(position_, position_ + size), size);
  }

  template <class T>
  T number() {
    return load_unaligned<T>(take(sizeof(T)).data());
  }

  void check_limit(uint64_t value, std::string_view what, uint64_t limit) const {
    if (value <= limit) return;
    damaged(fmt::format("claims {} {}, past the limit of {}", with_commas(value), what, with_commas(limit)));
  }

  uint64_t count(std::string_view what, uint64_t limit) {
    const auto value = number<uint64_t>();
    check_limit(value, what, limit);
    return value;
  }

  std::string_view text() { return take(count("bytes in a string", max_string_bytes)); }

  std::string_view read_subject() {
    subject_ = {};
    subject_ = take(count("bytes in a name", max_name_bytes));
    return subject_;
  }

  void check_magic() {
    const std::string_view start = content_.at(0, telling_bytes);
    if (start.empty() || !magic.starts_with(start.substr(0, magic.size()))) {
      refuse_other_kind(start, name_, FileKind::gguf);
      fail(Code::bad_file,
           "{} is not a GGUF file, as it starts with \"{}\": check the path, or download it again", name_,
           printable(start.substr(0, 16)));
    }
    take(magic.size());
  }

  void check_version() {
    const auto version = number<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version != 0 && version % (1 << 24) == 0) {
      fail(Code::unsupported, "{} is a big-endian GGUF file: use the model's little-endian file", name_);
    }
    fail(Code::unsupported, "{} has GGUF version {}, and quern reads versions 2 and 3: {}", name_, version,
         version == 1 ? "download or convert a newer file" : "update quern, or download the file again");
  }

  template <class T>
  T scalar() {
    if constexpr (std::same_as<T, std::string>) {
      return std::string(text());
    } else if constexpr (std::same_as<T, bool>) {
      return number<uint8_t>() != 0;
    } else {
      return number<T>();
    }
  }

  template <class T>
  std::vector<T> array() {
    const uint64_t size = count("items", max_array_items);
    const size_t start = position_;
    if constexpr (std::same_as<T, std::string>) {
      for (uint64_t i = 0; i < size; ++i) text();
    } else {
      take(size * sizeof(T));
    }
    position_ = start;
    std::vector<T> items;
    items.reserve(size);
    for (uint64_t i = 0; i < size; ++i) items.push_back(scalar<T>());
    return items;
  }

  template <uint32_t Kind = 0>
  MetadataValue value(uint32_t type, bool is_array) {
    if constexpr (Kind == scalar_kinds) {
      damaged(fmt::format("has the unknown value type {}", type));
    } else {
      using T = std::variant_alternative_t<Kind, MetadataValue>;
      if (type != type_of_scalar(Kind)) return value<Kind + 1>(type, is_array);
      return is_array ? MetadataValue(array<T>()) : MetadataValue(scalar<T>());
    }
  }

  void read_entry(Metadata& metadata) {
    const std::string_view key = read_subject();
    if (metadata.find(key) != nullptr) damaged("appears twice");
    auto type = number<uint32_t>();
    const bool is_array = type == array_type;
    if (is_array) type = number<uint32_t>();
    if (type == array_type) {
      fail(Code::unsupported, "{}: {} is an array of arrays, which quern cannot read: remove that key", name_,
           printable(key));
    }
    metadata.set(std::string(key), value(type, is_array));
  }

  StoredTensor read_tensor(int64_t alignment) {
    TensorInfo tensor;
    tensor.name = read_subject();
    const auto axes = number<uint32_t>();
    check_limit(axes, "axes", max_axes);
    tensor.shape.resize(axes);
    for (uint32_t axis = axes; axis-- > 0;) tensor.shape[axis] = number<int64_t>();
    const auto type = number<uint32_t>();
    tensor.format = format_of_gguf_type(type);
    tensor.type_name =
        tensor.format != nullptr ? std::string(tensor.format->name) : name_of_lacking_type(type);
    check_shape(tensor, name_);
    const auto offset = number<uint64_t>();
    if (offset % alignment != 0) {
      damaged(fmt::format("has the offset {}, which is no multiple of {}", with_commas(offset), alignment));
    }
    return {std::move(tensor), offset};
  }

  FileParts content_;
  const std::string& name_;
  uint64_t position_ = 0;
  std::string_view subject_;  // the key or tensor being read
};

}  // namespace

Header parse_header(FileParts content, const std::string& name) {
  return Parser(std::move(content), name).parse();
}

}  // namespace quern::gguf
