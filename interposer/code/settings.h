#pragma once

#include <cstdint>
#include <map>

#include "proto/abi/cuda_api.h"

namespace gpurun::interposer {

// The attributes that the program has set on a function or a kernel.
//
// Each combination of values is a variant. Attributes, occupancy and the validity of a launch
// depend on it, and are remembered by it, so a program that switches between a few settings on
// every step asks the server about each only once.
class Settings {
 public:
  enum class Send { kOneWay, kAndWait };

  uint32_t variant() const { return variant_; }

  // Calls `send` unless nothing changes; with kAndWait if the driver has yet to accept the result.
  template <typename Sender>
  CUresult Change(int64_t key, int value, Sender send) {
    const auto found = values_.find(key);
    if (found != values_.end() && found->second == value) return CUDA_SUCCESS;
    const Values before = values_;
    values_[key] = value;
    // Before sending: other threads' questions follow this command, and are about the new variant.
    if (SelectVariant()) return send(Send::kOneWay);

    std::pair proposal(values_, variant_);
    const CUresult status = send(Send::kAndWait);
    if (status == CUDA_SUCCESS) {
      accepted_.insert(std::move(proposal));
    } else {
      values_.erase(key);
      if (const auto old = before.find(key); old != before.end()) values_.insert(*old);
      SelectVariant();
    }
    return status;
  }

 private:
  using Values = std::map<int64_t, int>;

  // Returns whether the driver has accepted the present values before.
  bool SelectVariant() {
    const auto known = accepted_.find(values_);
    variant_ = known != accepted_.end() ? known->second : ++last_variant_;
    return known != accepted_.end();
  }

  Values values_;
  std::map<Values, uint32_t> accepted_ = {{Values(), 0}};
  uint32_t variant_ = 0;
  uint32_t last_variant_ = 0;
};

}  // namespace gpurun::interposer
