// What a pointer points to, answered from the client's own tables.

#include <cstring>

#include "interposer/api/calls.h"

namespace gpurun::interposer::api {
namespace {

// As it is constructed, it describes memory that CUDA does not know.
struct Description {
  Range range;
  unsigned memory_type = 0;
  CUdevice device = CU_DEVICE_INVALID;
  Id context = 0;
  Id buffer = 0;

  bool known() const { return memory_type != 0; }
};

Description Describe(Client& client, uint64_t address) {
  if (const auto* entry = client.objects.device_memory.Find(address)) {
    const DeviceBlock& block = entry->value;
    const Id context = block.context == nullptr ? 0 : block.context->id;
    return {entry->range, CU_MEMORYTYPE_DEVICE, block.device, context, block.id};
  }
  if (const auto* entry = client.pinned.Find(address)) {
    const PinnedBlock& block = entry->value;
    return {entry->range, CU_MEMORYTYPE_HOST, block.context->device, block.context->id, block.id};
  }
  return {};
}

template <typename T>
CUresult Store(void* data, T value) {
  if (data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(data, &value, sizeof value);
  return CUDA_SUCCESS;
}

CUresult StoreAttribute(const Description& memory, uint64_t address, CUpointer_attribute attribute,
                        void* data) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return Store(data, memory.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return Store(data, memory.memory_type);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return Store<uint64_t>(data, memory.known() ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return Store<uint64_t>(data, memory.memory_type == CU_MEMORYTYPE_DEVICE ? 0 : address);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return Store(data, memory.device);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return Store(data, memory.buffer);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return Store(data, memory.range.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return Store(data, memory.range.size);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return Store(data, memory.known() ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE
                                        : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return Store<uint64_t>(data, 0);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return Store<unsigned>(data, memory.known());
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return Store<unsigned>(data, 0);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult cuPointerGetAttribute(Call& call, void* data, CUpointer_attribute attribute,
                               CUdeviceptr pointer) {
  const Description memory = Describe(call.client, pointer);
  const bool has_no_host_pointer =
      attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && memory.memory_type == CU_MEMORYTYPE_DEVICE;
  if (!memory.known() || has_no_host_pointer) return CUDA_ERROR_INVALID_VALUE;
  return StoreAttribute(memory, pointer, attribute, data);
}

CUresult cuPointerGetAttributes(Call& call, unsigned count, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr pointer) {
  if (count == 0 || attributes == nullptr || data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Description memory = Describe(call.client, pointer);
  for (unsigned i = 0; i < count; ++i) {
    GPURUN_TRY(StoreAttribute(memory, pointer, attributes[i], data[i]));
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(Call& call, CUdeviceptr* base, size_t* size, CUdeviceptr pointer) {
  const Description memory = Describe(call.client, pointer);
  if (!memory.known()) return CUDA_ERROR_NOT_FOUND;
  GiveIfWanted(base, memory.range.start);
  GiveIfWanted(size, memory.range.size);
  return CUDA_SUCCESS;
}

}  // namespace gpurun::interposer::api
