// The worker's copies of the client's pinned memory, at the client's addresses.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "proto/base/range_map.h"
#include "proto/wire/shadow.h"
#include "server/worker/driver.h"
#include "server/worker/objects.h"

namespace gpurun::worker {

// Its memory lasts as long as anyone holds it.
class Mirror {
 public:
  Mirror(Range range, Id context) : range_(range), context_(context) {}
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror();

 private:
  friend class Mirrors;

  Range range_;
  Id context_;
  std::optional<wire::Shadow> shadow_;  // Once kernels may reach it.
};

// Thread-safe. The lock is never held across a driver call or a send, so the side lane cannot be
// held up by either.
class Mirrors {
 public:
  explicit Mirrors(const Driver& driver) : driver_(driver) {}

  // For the command thread. `window` is reserved.
  void SetWindow(Range window) { window_ = window; }
  CUresult Create(Range range, Id context);
  CUresult Destroy(uint64_t address);
  void ForgetContext(Id context);

  // The mirror that holds all of `range`, or null.
  std::shared_ptr<Mirror> Find(Range range);

  // These fail if the addresses are not a mirror's.
  [[nodiscard]] bool Write(uint64_t address, Bytes bytes);
  [[nodiscard]] bool Share(Range range, bool always);
  [[nodiscard]] bool Apply(std::span<const wire::Patch> patches);

  // What the device has newly written to the mirrors that are always shared, and to `visited`.
  std::vector<wire::Patch> CollectChanges(const std::set<Mirror*>& visited);

 private:
  CUresult Register(Range range);

  const Driver& driver_;
  Range window_;
  std::mutex mutex_;
  RangeMap<std::shared_ptr<Mirror>> mirrors_;
  std::set<Mirror*> always_shared_;
};

}  // namespace gpurun::worker
