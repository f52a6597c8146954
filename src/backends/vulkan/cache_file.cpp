#include "backends/vulkan/cache_file.h"

#include <zlib.h>

#include "backends/shaders/code.h"
#include "base/error.h"

namespace quern::vulkan {
namespace {

struct Header {
  std::array<char, 8> magic = {'q', 'u', 'e', 'r', 'n', '-', 'v', 'k'};
  uint32_t version = 1;
  uint32_t shaders_checksum = 0;
  uint32_t checksum = 0;  // of all that follows the header
  uint32_t verdict_bytes = 0;
};

template <class T>
uint32_t checksum_of(std::span<const T> items, uint32_t before = 0) {
  return static_cast<uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(items.data()), items.size_bytes()));
}

}  // namespace

CacheFile::CacheFile(const Path& folder, const Adapter& adapter) {
  if (folder.empty()) return;
  const VkPhysicalDeviceProperties& device = adapter.properties;
  path = folder / fmt::format("vulkan-{:04x}-{:04x}-{:08x}-{:08x}-{}.cache", device.vendorID, device.deviceID,
                              device.driverVersion, checksum_of<uint8_t>(device.pipelineCacheUUID),
                              shaders::tier_names[static_cast<size_t>(adapter.abilities.tier())]);
  for (const shaders::Code& code : shaders::all_spirv())
    shaders_checksum_ = checksum_of(code.words, shaders_checksum_);
}

Cached CacheFile::read(const Reporter& reporter) const {
  std::error_code ignored;
  if (path.empty() || !is_regular_file(path, ignored)) return {};
  try {
    const auto file = MappedFile::open(path);
    if (file->data().size() < sizeof(Header)) fail(Code::bad_file, "it is cut short");
    const auto header = load_unaligned<Header>(file->data().data());
    if (header.magic != Header().magic) fail(Code::bad_file, "it is no cache of quern's");
    if (header.version != Header().version || header.shaders_checksum != shaders_checksum_) return {};
    const std::span<const uint8_t> rest = file->data().subspan(sizeof header);
    if (header.checksum != checksum_of(rest, header.verdict_bytes) || header.verdict_bytes > rest.size())
      fail(Code::bad_file, "its checksum is wrong");
    Cached contents = {{}, {rest.begin() + header.verdict_bytes, rest.end()}};
    std::string_view text = file->text().substr(sizeof header, header.verdict_bytes);
    const auto next = [&] {
      const std::string field(text.substr(0, text.find('\0')));
      text.remove_prefix(std::min(text.size(), field.size() + 1));
      return field;
    };
    while (!text.empty()) {
      std::string& verdict = contents.verdicts[next()];
      verdict = next();
    }
    return contents;
  } catch (const Error& error) {
    reporter.warn(fmt::format("the cache {} is being rebuilt: {}", to_utf8(path), error.what()));
    return {};
  }
}

void CacheFile::write(const Cached& contents) const {
  if (path.empty()) return;
  std::string rest;
  for (const auto& [kernel, problem] : contents.verdicts)
    rest += fmt::format("{}{}{}{}", kernel, '\0', problem, '\0');
  Header header = {.shaders_checksum = shaders_checksum_,
                   .verdict_bytes = static_cast<uint32_t>(rest.size())};
  rest.append(contents.pipelines.begin(), contents.pipelines.end());
  header.checksum = checksum_of<char>(rest, header.verdict_bytes);
  std::error_code ignored;
  create_directories(path.parent_path(), ignored);
  AtomicFile file(path);
  file.write({reinterpret_cast<const uint8_t*>(&header), sizeof header});
  file.write(rest);
  file.commit();
}

}  // namespace quern::vulkan
