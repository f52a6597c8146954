#include "backends/vulkan/adapter.h"

#include <algorithm>

#include "base/error.h"

namespace quern::vulkan {
namespace {

using shaders::Need;
using shaders::Tier;

constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";
constexpr const char* tensor_extension = "VK_NV_cooperative_matrix2";

// Puts a structure second in the chain that starts at `head`.
template <class Head, class T>
void chain(Head& head, T& link, bool wanted = true) {
  if (!wanted) return;
  if constexpr (requires { link.pNext; }) {
    link.pNext = std::exchange(head.pNext, &link);
  } else {
    link.next = std::exchange(head.pNext, &link);
  }
}

std::string unless(bool offered, std::string_view what) {
  return offered ? "" : fmt::format("the device has no {}", what);
}

template <class Offer>
std::vector<Offer> offers_of(const Api& api, VkPhysicalDevice device, const char* function) {
  const auto list = api.find<ListOffers<Offer>>(function);
  if (list == nullptr) return {};
  std::vector<Offer> offers = listed<Offer>(
      [&](uint32_t* count, Offer* items) { check(list(device, count, items), "listing its matrices"); });
  std::erase_if(offers, [](const Offer& offer) {
    return offer.a != MatrixOffer::f16 || offer.b != MatrixOffer::f16 || offer.c != MatrixOffer::f32 ||
           offer.result != MatrixOffer::f32 || offer.saturates != VK_FALSE;
  });
  return offers;
}

}  // namespace

Adapter::Adapter(std::shared_ptr<const Api> functions, VkPhysicalDevice device, Tier highest)
    : api(std::move(functions)), physical(device) {
  api->vkGetPhysicalDeviceProperties(physical, &properties);
  version_ = std::min(api->version, properties.apiVersion);
  find_queue();
  if (!obstacle().empty()) return;
  extensions_ = listed<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    check(api->vkEnumerateDeviceExtensionProperties(physical, nullptr, count, items),
          "listing its extensions");
  });
  find_abilities();
  has_f16_ = abilities.has(Need::f16);
  abilities.parallel_groups = is_discrete() ? 128 : is_strong() ? 32 : 8;
  abilities.is_roomy = is_strong();
  // A tenth of a second on a slow device of each kind.
  abilities.submission_work = is_discrete() ? 1e11 : is_strong() ? 1e10 : 5e8;
  abilities.cap_at(highest);
  if (abilities.tier() == Tier::simple) return;
  const VkPhysicalDeviceLimits& limits = properties.limits;
  abilities.binding_bytes = std::min<int64_t>(limits.maxStorageBufferRange, abilities.block_bytes) /
                            shaders::alignment * shaders::alignment;
  abilities.threads =
      static_cast<int>(std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  abilities.shared_bytes = static_cast<int>(limits.maxComputeSharedMemorySize);
}

std::string Adapter::obstacle() const {
  if (version_ < VK_API_VERSION_1_1) return "its driver is older than Vulkan 1.1";
  return queue_family == UINT32_MAX ? "it has no compute queue" : "";
}

// The smallest GPUs, such as a Raspberry Pi's, have no F16 arithmetic.
bool Adapter::is_strong() const {
  return is_discrete() || (properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU && has_f16_);
}

// A queue that does not draw leaves the desktop responsive.
void Adapter::find_queue() {
  const auto families = listed<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* items) {
    api->vkGetPhysicalDeviceQueueFamilyProperties(physical, count, items);
  });
  for (uint32_t index = 0; index < families.size(); ++index) {
    if ((families[index].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    queue_family = index;
    timestamp_bits = families[index].timestampValidBits;
    if ((families[index].queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0) return;
  }
}

void Adapter::find_abilities() {
  const bool knows_dot = has_in(VK_API_VERSION_1_3, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  const bool knows_matrices = version_ >= VK_API_VERSION_1_3 && has(matrix_extension);
  const bool knows_tensors = knows_matrices && has(tensor_extension);
  Features offered;
  chain(offered.core, offered.storage);
  chain(offered.core, offered.f16, has_in(VK_API_VERSION_1_2, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME));
  chain(offered.core, offered.dot, knows_dot);
  chain(offered.core, offered.model, knows_matrices);
  chain(offered.core, offered.sizes, knows_matrices);
  chain(offered.core, offered.matrices, knows_matrices);
  chain(offered.core, offered.tensors, knows_tensors);
  api->vkGetPhysicalDeviceFeatures2(physical, &offered.core);

  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceMaintenance3Properties memory = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffers = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, nullptr, UINT64_MAX};
  VkPhysicalDeviceSubgroupProperties subgroups = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  TensorLimits tensors = {};
  chain(all, floats, knows_matrices);
  chain(all, memory);
  chain(all, subgroups);
  chain(all, buffers, version_ >= VK_API_VERSION_1_3);
  chain(all, sizes, knows_matrices);
  chain(all, dot, knows_dot);
  chain(all, tensors, knows_tensors);
  api->vkGetPhysicalDeviceProperties2(physical, &all);

  // Shaders count words in 32 bits, with a sign.
  const VkPhysicalDeviceLimits& limits = properties.limits;
  abilities.block_bytes = static_cast<int64_t>(
      std::min<uint64_t>({memory.maxMemoryAllocationSize, buffers.maxBufferSize, UINT32_MAX}));
  abilities.binding_bytes = std::min<int64_t>(abilities.binding_bytes, limits.maxStorageBufferRange);
  abilities.line_groups = std::min<int64_t>(
      {abilities.line_groups, limits.maxComputeWorkGroupCount[0], limits.maxComputeWorkGroupCount[1]});

  const auto lack = [&](Need need) -> std::string& { return abilities.lacks[static_cast<size_t>(need)]; };
  constexpr VkFlags arithmetic = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  lack(Need::subgroups) = unless((subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                                     (subgroups.supportedOperations & arithmetic) == arithmetic,
                                 "subgroup arithmetic");
  lack(Need::f16) = unless(offered.f16.shaderFloat16 != VK_FALSE, "F16 arithmetic");
  // A driver that only imitates it loses to floats; but a software device is there to be tested.
  const bool is_quick = dot.integerDotProduct4x8BitPackedSignedAccelerated != VK_FALSE ||
                        properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  lack(Need::dot) = unless(offered.dot.shaderIntegerDotProduct != VK_FALSE && is_quick,
                           "instruction for integer dot products");
  if (abilities.has(Need::dot))
    lack(Need::dot) = unless(limits.maxComputeSharedMemorySize >= 32 << 10, "32 KiB of shared memory");
  lack(Need::matrices) = find_matrices(offered, subgroups.subgroupSize, sizes);
  if (abilities.has(Need::matrices))
    lack(Need::matrices) =
        unless(floats.shaderRoundingModeRTEFloat16 != VK_FALSE, "rounding to the nearest F16");
  lack(Need::tensors) = abilities.has(Need::matrices) ? find_tensors(offered, tensors) : lack(Need::matrices);
}

std::string Adapter::find_matrices(const Features& offered, uint32_t usual_lanes,
                                   const VkPhysicalDeviceSubgroupSizeControlProperties& sizes) {
  if (offered.matrices.matrices == VK_FALSE) return unless(false, "cooperative matrices");
  sets_lanes = offered.sizes.subgroupSizeControl != VK_FALSE &&
               (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  const uint32_t lanes =
      sets_lanes ? std::clamp(32U, sizes.minSubgroupSize, sizes.maxSubgroupSize) : usual_lanes;
  const VkPhysicalDeviceLimits& limits = properties.limits;
  if (offered.f16.shaderFloat16 == VK_FALSE || offered.model.vulkanMemoryModelDeviceScope == VK_FALSE ||
      offered.sizes.computeFullSubgroups == VK_FALSE ||
      (!sets_lanes && sizes.minSubgroupSize != sizes.maxSubgroupSize) ||
      limits.maxComputeSharedMemorySize < 32 << 10 ||
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) < 4 * lanes)
    return "cooperative matrices also need F16, the memory model, full subgroups of a known size, and 32 KiB "
           "of shared memory";
  const auto offers =
      offers_of<MatrixOffer>(*api, physical, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  for (const shaders::MatrixSize size : shaders::matrix_sizes) {
    const auto is_it = [&](const MatrixOffer& offer) {
      return offer.scope == MatrixOffer::subgroup_scope &&
             size == shaders::MatrixSize{static_cast<int>(offer.m), static_cast<int>(offer.n),
                                         static_cast<int>(offer.k)};
    };
    if (std::cmp_less(lanes, std::max(size.m, size.n)) || std::ranges::none_of(offers, is_it)) continue;
    abilities.matrix = size;
    abilities.lanes = static_cast<int>(lanes);
    return "";
  }
  return unless(false, "cooperative matrices of F16, summed in F32, in a size that quern has");
}

std::string Adapter::find_tensors(const Features& offered, const TensorLimits& limits) const {
  const TensorFeatures& features = offered.tensors;
  const auto is_it = [](const TensorOffer& offer) {
    return offer.scope == TensorOffer::workgroup_scope && offer.threads == 128 && offer.m <= 64 &&
           offer.n <= 64 && offer.k <= 64;
  };
  const bool fits =
      (features.workgroup_scope & features.flexible_dimensions & features.reductions & features.conversions &
       features.per_element & features.tensor_addressing &
       offered.storage.uniformAndStorageBuffer16BitAccess) != 0 &&
      limits.largest_dimension >= 128 &&
      properties.limits.maxComputeSharedMemorySize >= limits.reserved_shared_bytes + (36 << 10) &&
      std::ranges::any_of(
          offers_of<TensorOffer>(*api, physical,
                                 "vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV"),
          is_it);
  return unless(fits, "NV cooperative matrix 2 for whole workgroups");
}

VkDevice Adapter::open() const {
  std::vector<const char*> names;
  Features on;
  // Core in `version`, and before it an extension.
  const auto use = [&](bool wanted, uint32_t version, const char* extension) {
    if (wanted && version_ < version) names.push_back(extension);
    return wanted;
  };
  constexpr uint32_t never = UINT32_MAX;
  for (const char* extension : {"VK_KHR_portability_subset", VK_EXT_MEMORY_BUDGET_EXTENSION_NAME})
    use(has(extension), never, extension);
  on.f16.shaderFloat16 = on.dot.shaderIntegerDotProduct = on.matrices.matrices = VK_TRUE;
  on.model.vulkanMemoryModel = on.model.vulkanMemoryModelDeviceScope = on.sizes.computeFullSubgroups =
      VK_TRUE;
  on.sizes.subgroupSizeControl = sets_lanes ? VK_TRUE : VK_FALSE;
  on.storage.storageBuffer16BitAccess = on.storage.uniformAndStorageBuffer16BitAccess = VK_TRUE;
  on.tensors = {{}, VK_TRUE, VK_TRUE, VK_TRUE, VK_TRUE, VK_TRUE, VK_TRUE, VK_FALSE};
  chain(on.core, on.f16,
        use(abilities.has(Need::f16), VK_API_VERSION_1_2, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME));
  chain(on.core, on.dot,
        use(abilities.has(Need::dot), VK_API_VERSION_1_3, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME));
  chain(on.core, on.matrices, use(abilities.has(Need::matrices), never, matrix_extension));
  chain(on.core, on.model, abilities.has(Need::matrices));
  chain(on.core, on.sizes, abilities.has(Need::matrices));
  chain(on.core, on.tensors, use(abilities.has(Need::tensors), never, tensor_extension));
  chain(on.core, on.storage, abilities.has(Need::tensors));

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .pNext = &on.core,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .enabledExtensionCount = static_cast<uint32_t>(names.size()),
                                   .ppEnabledExtensionNames = names.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(api->vkCreateDevice(physical, &info, nullptr, &device), "opening the device");
  return device;
}

}  // namespace quern::vulkan
