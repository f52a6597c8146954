// The few declarations of VK_KHR_cooperative_matrix and VK_NV_cooperative_matrix2 that quern uses. Long-lived
// distributions' headers are older than these extensions.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace quern::vulkan {

// A structure that a query fills, or that switches features on.
template <int Type>
struct Chained {
  int32_t type = Type;
  void* next = nullptr;
};

struct MatrixFeatures : Chained<1000506000> {
  VkBool32 matrices, robust_access;
};

struct MatrixOffer : Chained<1000506001> {
  static constexpr uint32_t f16 = 0, f32 = 1, subgroup_scope = 3;

  uint32_t m, n, k;
  uint32_t a, b, c, result;
  VkBool32 saturates;
  uint32_t scope;
};

struct TensorFeatures : Chained<1000593000> {
  VkBool32 workgroup_scope, flexible_dimensions, reductions, conversions, per_element, tensor_addressing,
      block_loads;
};

// Its sizes are those that a matrix's must be multiples of.
struct TensorOffer : Chained<1000593001> {
  static constexpr uint32_t workgroup_scope = 2;

  uint32_t m, n, k;
  uint32_t a, b, c, result;
  VkBool32 saturates;
  uint32_t scope;
  uint32_t threads;
};

struct TensorLimits : Chained<1000593002> {
  uint32_t most_threads, largest_dimension, reserved_shared_bytes;
};

template <class Offer>
using ListOffers = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Offer*);

}  // namespace quern::vulkan
