#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include "server/softgpu/driver/failure.h"

namespace gpurun::softgpu {

// Handles look like pointers but lead nowhere. No value is used twice, for any type, so a stale or
// mistyped handle is always caught. The caller holds the driver's lock.
inline uintptr_t NewHandleValue() {
  static uintptr_t last = 0x5F00'0000'0000;
  return last += 16;
}

// Owns the objects of one type. A caller that waits while it uses one takes a share in it.
template <typename Handle, typename Object, CUresult kInvalid = CUDA_ERROR_INVALID_HANDLE>
class HandleTable {
 public:
  Handle Add(std::shared_ptr<Object> object) {
    const auto handle = std::bit_cast<Handle>(NewHandleValue());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object* Find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found != objects_.end() ? found->second.get() : nullptr;
  }

  const std::shared_ptr<Object>& Share(Handle handle) const {
    const auto found = objects_.find(handle);
    Require(found != objects_.end(), kInvalid);
    return found->second;
  }

  Object& Get(Handle handle) const { return *Share(handle); }

  void Remove(Handle handle) { Require(objects_.erase(handle) == 1, kInvalid); }

  template <typename Predicate>
  void RemoveIf(Predicate predicate) {
    std::erase_if(objects_, [&](const auto& entry) { return predicate(*entry.second); });
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace gpurun::softgpu
