// Memory pools, which cuBLAS creates and configures as it starts.
#include "server/softgpu/api/call.h"

namespace gpurun::softgpu {
namespace {

// These attributes are ints; the others have 64 bits.
bool IsSwitch(CUmemPool_attribute attribute) {
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

uint64_t& Attribute(Driver& driver, CUmemoryPool handle, CUmemPool_attribute attribute) {
  auto& attributes = driver.pools.Get(handle).attributes;
  Require(attribute > 0 && attribute < attributes.size());
  return attributes[attribute];
}

}  // namespace

extern "C" {

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  return Call([&](Driver& driver) {
    Require(handle != nullptr && Deref(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    Require(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    Require(properties->location.id >= 0 && properties->location.id < std::ssize(driver.devices));
    Require(properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE, CUDA_ERROR_NOT_SUPPORTED);
    const auto pool = std::make_shared<MemoryPool>();
    pool->attributes[CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES] = 1;
    pool->attributes[CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC] = 1;
    pool->attributes[CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES] = 1;
    *handle = driver.pools.Add(pool);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return Call([&](Driver& driver) { driver.pools.Remove(handle); });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call([&](Driver& driver) {
    const uint64_t stored = Attribute(driver, handle, attribute);
    if (IsSwitch(attribute)) {
      Deref(static_cast<int*>(value)) = static_cast<int>(stored);
    } else {
      Deref(static_cast<uint64_t*>(value)) = stored;
    }
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return Call([&](Driver& driver) {
    uint64_t& stored = Attribute(driver, handle, attribute);
    const uint64_t given = IsSwitch(attribute) ? Deref(static_cast<int*>(value)) != 0
                                               : Deref(static_cast<uint64_t*>(value));
    const bool is_watermark = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
                              attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    Require(attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || (is_watermark && given == 0));
    stored = given;
  });
}

}  // extern "C"
}  // namespace gpurun::softgpu
