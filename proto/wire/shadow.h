// Keeping two copies of memory in step when both are written.
//
// Each side remembers the bytes that it last exchanged. What differs from them was written on this
// side, and only that is sent, so a host and a kernel may write neighbouring bytes.
#pragma once

#include <array>
#include <chrono>
#include <span>
#include <vector>

#include "proto/base/bytes.h"
#include "proto/base/range_map.h"
#include "proto/wire/framing.h"

namespace gpurun::wire {

struct Patch {
  static constexpr size_t kBytes = 64;

  uint64_t address = 0;  // A multiple of kBytes.
  uint64_t mask = 0;     // Bit i says that bytes[i] is to be stored.
  std::array<std::byte, kBytes> bytes{};
};

// Calls `send` with vectors of patches that each fit a message.
template <typename Send>
void ForEachBatch(std::span<const Patch> patches, Send send) {
  while (!patches.empty()) {
    const auto batch = patches.first(std::min(patches.size(), kChunkBytes / sizeof(Patch)));
    send(std::vector(batch.begin(), batch.end()));
    patches = patches.subspan(batch.size());
  }
}

// Not thread-safe, but the live memory may change at any time.
class Shadow {
 public:
  // Starts from the present contents of `live`, which begins on a block and is padded to one.
  explicit Shadow(Range live);

  Range range() const { return {start_, known_.size()}; }

  // Counts the present bytes of `part` as exchanged, and returns them for the caller to send.
  Bytes Snapshot(Range part);

  // Appends what has changed since the last exchange, which this then is.
  void Collect(std::vector<Patch>& patches);

  // Store the peer's changes. False if they lie outside the range.
  [[nodiscard]] bool Apply(const Patch& patch);
  [[nodiscard]] bool Write(uint64_t address, Bytes bytes);

 private:
  void CollectBlock(size_t offset, std::vector<Patch>& patches);

  uint64_t start_;
  std::vector<std::byte> known_;
};

// How often to look for changes while work runs: every millisecond, or so seldom that looking takes
// a tenth of the time.
class ScanPace {
 public:
  using Clock = std::chrono::steady_clock;

  Clock::duration interval() const { return std::max(kShortest, 10 * last_scan_); }

  template <typename Scan>
  void Time(Scan scan) {
    const Clock::time_point start = Clock::now();
    scan();
    last_scan_ = Clock::now() - start;
  }

 private:
  static constexpr Clock::duration kShortest = std::chrono::milliseconds(1);
  Clock::duration last_scan_{};
};

}  // namespace gpurun::wire
