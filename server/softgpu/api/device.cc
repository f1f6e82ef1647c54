// Initialisation and device queries.
#include <cstdio>
#include <cstring>

#include "server/softgpu/api/call.h"

namespace gpurun::softgpu {
namespace {

void StoreText(char* out, int length, const std::string& text) {
  Require(out != nullptr && length > 0);
  std::snprintf(out, length, "%s", text.c_str());
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  if (ThisThread().in_host_function) return CUDA_ERROR_NOT_PERMITTED;
  return flags == 0 ? Driver::Initialize() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = kCudaVersion;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return CallUnlocked([&](Driver& driver) { Deref(count) = std::ssize(driver.devices); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return CallUnlocked([&](Driver& driver) { Deref(device) = driver.GetDevice(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return CallUnlocked(
      [&](Driver& driver) { StoreText(name, length, driver.GetDevice(device).identity.name); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return CallUnlocked([&](Driver& driver) {
    std::memcpy(Deref(uuid).bytes, driver.GetDevice(device).identity.uuid.data(), sizeof(CUuuid));
  });
}

CUresult cuDeviceGetPCIBusId(char* bus_id, int length, CUdevice device) {
  return CallUnlocked([&](Driver& driver) {
    StoreText(bus_id, length, driver.GetDevice(device).identity.BusIdText(4));
  });
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* bus_id) {
  return CallUnlocked([&](Driver& driver) {
    Require(device != nullptr && bus_id != nullptr && std::strchr(bus_id, ':') != nullptr);
    for (const Device& candidate : driver.devices) {
      if (!candidate.identity.HasBusId(bus_id)) continue;
      *device = candidate.ordinal;
      return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return CallUnlocked([&](Driver& driver) {
    driver.GetDevice(device);
    Deref(bytes) = driver.config.memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return CallUnlocked([&](Driver& driver) {
    const Attributes& attributes = driver.GetDevice(device).attributes;
    Require(attribute > 0 && attribute < attributes.size());
    Deref(value) = attributes[attribute];
  });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return CallUnlocked([&](Driver& driver) {
    Deref(can_access) = &driver.GetDevice(device) != &driver.GetDevice(peer);
  });
}

}  // extern "C"
}  // namespace gpurun::softgpu
