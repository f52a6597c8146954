#include "ir/serialise.h"

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "ir/builder.h"

namespace quern::ir {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t magic = 0x46524751;  // "QGRF"
constexpr uint32_t version = 3;
constexpr uint32_t oldest_version = 2;

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept HasAttributes = requires(T whole) { whole.attributes(); };

struct Writer {
  std::vector<uint8_t> bytes;

  void put(Plain auto value) {
    bytes.resize(bytes.size() + sizeof value);
    store_unaligned(&bytes[bytes.size() - sizeof value], value);
  }
  void put(const std::ranges::range auto& list) {
    put(static_cast<uint32_t>(list.size()));
    for (const auto& item : list) put(item);
  }
  void put(HasAttributes auto whole) {
    std::apply([this](const auto&... each) { (this->put(each), ...); }, whole.attributes());
  }
  void put(const Format* format) { put(format->gguf_type); }
};

struct Reader {
  std::span<const uint8_t> rest;

  template <class T>
  T take() {
    T value{};
    get(value);
    return value;
  }

  template <Plain T>
  void get(T& value) {
    if (rest.size() < sizeof value) fail(Code::bad_file, "the graph's bytes are cut short");
    value = load_unaligned<T>(rest.data());
    rest = rest.subspan(sizeof value);
  }
  // Items are added as they are read, so a false count costs no memory.
  template <std::ranges::range List>
  void get(List& list) {
    for (auto count = take<uint32_t>(); count > 0; --count) list.push_back(take<typename List::value_type>());
  }
  void get(HasAttributes auto& whole) {
    std::apply([this](auto&... each) { (this->get(each), ...); }, whole.attributes());
  }
  void get(const Format*& format) { format = format_of_gguf_type(take<uint32_t>()); }
};

// Ops go by name, so that adding one renumbers nothing.
Op op_named(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, name_of);
  if (found == all_ops().end())
    fail(Code::unsupported, "the graph has an op that this build does not know: update it");
  return *found;
}

// Version 2 stores no spatial axes: of three axes or more, the first is the batch.
void add_version_2(Builder& builder, GroupNorm norm, const std::vector<Value>& operands) {
  if (!operands.empty()) norm.spatial_axes = std::max<int64_t>(std::ssize(operands[0].type().shape) - 2, 1);
  builder.add(norm, operands);
}

}  // namespace

std::vector<uint8_t> serialise(const Graph& graph) {
  Writer writer;
  writer.put(magic);
  writer.put(version);
  writer.put(graph.name());
  writer.put(graph.symbols());
  writer.put(graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    writer.put(name_of(graph[id].op));
    std::visit([&](const auto& op) { writer.put(op); }, graph[id].op);
    writer.put(graph[id].operands);
  }
  writer.put(graph.outputs());
  return std::move(writer.bytes);
}

Graph deserialise(std::span<const uint8_t> bytes) {
  Reader reader{bytes};
  if (reader.take<uint32_t>() != magic) fail(Code::bad_file, "these bytes are not a graph");
  const auto found = reader.take<uint32_t>();
  if (found < oldest_version || found > version) {
    fail(Code::unsupported, "the graph has format version {} and this build reads {} to {}: update it", found,
         oldest_version, version);
  }
  Builder builder(reader.take<std::string>());
  const auto take_values = [&] {
    std::vector<Value> values;
    for (const Id id : reader.take<std::vector<Id>>()) values.push_back({&builder, id});
    return values;
  };
  for (std::string& label : reader.take<std::vector<std::string>>()) builder.symbol(std::move(label));
  for (auto count = reader.take<Id>(); count > 0; --count) {
    Op op = op_named(reader.take<std::string>());
    if (found == 2 && std::holds_alternative<GroupNorm>(op)) {
      const GroupNorm norm = {reader.take<int64_t>(), reader.take<float>()};
      add_version_2(builder, norm, take_values());
      continue;
    }
    std::visit([&](auto& held) { reader.get(held); }, op);
    builder.add(std::move(op), take_values());
  }
  const std::vector<Value> outputs = take_values();
  if (!reader.rest.empty()) fail(Code::bad_file, "the graph's bytes go on past its end");
  return builder.finish(outputs);
}

}  // namespace quern::ir
