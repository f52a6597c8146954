#include "backends/vulkan/api.h"

#include <algorithm>

#include "base/error.h"

namespace quern::vulkan {
namespace {

SharedLibrary open_loader() {
  try {
    return SharedLibrary::of_system(vulkan_loader_name);
  } catch (const Error& error) {
    fail(Code::not_found, "there is no Vulkan loader: {}", error.what());
  }
}

}  // namespace

void check(VkResult result, std::string_view doing) {
  switch (result) {
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail(Code::out_of_memory, "the GPU is out of memory for {}", doing);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_MEMORY_MAP_FAILED:
      fail(Code::out_of_memory, "the Vulkan driver is out of memory for {}", doing);
    case VK_ERROR_DEVICE_LOST:
      fail(Code::device,
           "the GPU was lost during {}: load the model again, and see `quern check` if it recurs", doing);
    default:
      if (result < 0)
        fail(Code::device, "the Vulkan driver gave error {} for {}", static_cast<int>(result), doing);
  }
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(
      extensions, [&](const VkExtensionProperties& extension) { return extension.extensionName == name; });
}

Api::Api()
    : loader_(open_loader()),
      find_(reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader_.symbol("vkGetInstanceProcAddr"))) {
  const auto find_version =
      find_ == nullptr ? nullptr : find<PFN_vkEnumerateInstanceVersion>("vkEnumerateInstanceVersion");
  if (find_version == nullptr || find_version(&version) != VK_SUCCESS || version < VK_API_VERSION_1_1)
    fail(Code::not_found, "the Vulkan loader is older than version 1.1");
  version = std::min(version, VK_API_VERSION_1_3);
  const auto extensions = listed<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    check(find<PFN_vkEnumerateInstanceExtensionProperties>("vkEnumerateInstanceExtensionProperties")(
              nullptr, count, items),
          "listing its extensions");
  });
  // Without this, the loader hides drivers that sit on another API, as MoltenVK does.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const bool is_portable = has_extension(extensions, portability);
  const VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "quern", .apiVersion = version};
  const VkInstanceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
      .flags = is_portable ? VkFlags{VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR} : 0,
      .pApplicationInfo = &application,
      .enabledExtensionCount = is_portable ? 1U : 0U,
      .ppEnabledExtensionNames = &portability};
  const VkResult result = find<PFN_vkCreateInstance>("vkCreateInstance")(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail(Code::not_found, "there is no Vulkan driver");
  check(result, "starting");
#define QUERN_FIND(name) vk##name = find<PFN_vk##name>("vk" #name);
  QUERN_VULKAN_FUNCTIONS(QUERN_FIND)
#undef QUERN_FIND
}

}  // namespace quern::vulkan
