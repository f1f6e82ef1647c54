#include "server/worker/device_memory.h"

#include <algorithm>

namespace gpurun::worker {
namespace {

// No GPU has as much, and sizes below it can be rounded without overflow.
constexpr uint64_t kAbsurdBytes = uint64_t{1} << 48;

// The driver gives large allocations whole 2 MiB pages, and packs small ones into such pages. What
// it really takes beyond this estimate, gpurund learns from NVML.
uint64_t Footprint(uint64_t size) { return RoundUp(size, size > kMiB ? 2 * kMiB : 512); }

}  // namespace

CUresult DeviceMemory::Allocate(const Context& context, uint64_t size, uint64_t* address) {
  if (size >= kAbsurdBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  const Charge charge{context.device, Footprint(size)};
  GPURUN_TRY(Take(charge));
  CUdeviceptr pointer = 0;
  if (const CUresult status = driver_.cuMemAlloc_v2(&pointer, size); status != CUDA_SUCCESS) {
    GiveBack(charge);
    return status;
  }
  blocks_.Insert({pointer, size}, {Block::Kind::kAllocation, context.id, charge});
  *address = pointer;
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::Free(uint64_t address) {
  const auto* entry = blocks_.FindStart(address);
  if (entry == nullptr || entry->value.kind != Block::Kind::kAllocation) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  GPURUN_TRY(driver_.cuMemFree_v2(address));
  GiveBack(entry->value.charge);
  blocks_.Erase(address);
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::GetFree(const Context& context, uint64_t* bytes) {
  size_t on_device = 0;
  size_t total = 0;
  GPURUN_TRY(driver_.cuMemGetInfo_v2(&on_device, &total));
  const Result<uint64_t> used = daemon_.MemoryUsed(context.device);
  if (!used) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  const uint64_t limit = daemon_.settings().devices.at(context.device).memory_limit;
  *bytes = std::min<uint64_t>(on_device, limit - std::min(limit, *used));
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::CheckWithinLimit(const Context& context) {
  const Result<uint64_t> used = daemon_.MemoryUsed(context.device);
  if (!used) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  const uint64_t limit = daemon_.settings().devices.at(context.device).memory_limit;
  return *used <= limit ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult DeviceMemory::CreatePhysical(Id id, uint64_t size, CUmemAllocationProp properties) {
  GPURUN_TRY(physicals_.CheckUnused(id));
  properties.win32HandleMetaData = nullptr;
  Physical physical;
  if (properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
    physical.charge = {properties.location.id, size};
  }
  GPURUN_TRY(Take(physical.charge));
  const CUresult status = driver_.cuMemCreate(&physical.handle, size, &properties, 0);
  if (status != CUDA_SUCCESS) {
    GiveBack(physical.charge);
    return status;
  }
  physicals_.Add(id, physical);
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::ReleasePhysical(Id id) {
  Physical* physical = nullptr;
  GPURUN_TRY(physicals_.Find(id, &physical));
  // The driver would keep mapped memory alive, beyond the ledger's sight.
  if (physical->mappings != 0) return CUDA_ERROR_INVALID_VALUE;
  GPURUN_TRY(driver_.cuMemRelease(physical->handle));
  GiveBack(physical->charge);
  physicals_.Remove(id);
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::Map(Range range, uint64_t offset, Id id) {
  Physical* physical = nullptr;
  GPURUN_TRY(physicals_.Find(id, &physical));
  GPURUN_TRY(driver_.cuMemMap(range.start, range.size, offset, physical->handle, 0));
  ++physical->mappings;
  blocks_.Insert(range, {Block::Kind::kMapping, id});
  return CUDA_SUCCESS;
}

CUresult DeviceMemory::Unmap(uint64_t address) {
  const auto* entry = blocks_.FindStart(address);
  if (entry == nullptr || entry->value.kind != Block::Kind::kMapping) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Physical* physical = nullptr;
  GPURUN_TRY(physicals_.Find(entry->value.owner, &physical));
  GPURUN_TRY(driver_.cuMemUnmap(address, entry->range.size));
  --physical->mappings;
  blocks_.Erase(address);
  return CUDA_SUCCESS;
}

void DeviceMemory::AddGlobal(Range range, Id module) {
  if (range.size != 0) blocks_.Insert(range, {Block::Kind::kGlobal, module});
}

void DeviceMemory::ForgetContext(const Context& context) {
  Charge total{context.device};
  blocks_.EraseIf([&](const auto& entry) {
    const Block& block = entry.value;
    if (block.kind != Block::Kind::kAllocation || block.owner != context.id) return false;
    total.bytes += block.charge.bytes;
    return true;
  });
  GiveBack(total);
}

void DeviceMemory::ForgetModule(Id module) {
  blocks_.EraseIf([&](const auto& entry) {
    return entry.value.kind == Block::Kind::kGlobal && entry.value.owner == module;
  });
}

CUresult DeviceMemory::Take(Charge charge) {
  if (charge.bytes == 0) return CUDA_SUCCESS;
  if (static_cast<size_t>(charge.device) >= daemon_.settings().devices.size()) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  const bool granted = daemon_.Charge(charge.device, link::ChargeKind::kAllocation, charge.bytes);
  return granted ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void DeviceMemory::GiveBack(Charge charge) {
  if (charge.bytes != 0) daemon_.Refund(charge.device, link::ChargeKind::kAllocation, charge.bytes);
}

}  // namespace gpurun::worker
