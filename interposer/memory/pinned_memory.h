// Pinned host memory, of which the worker holds a mirror at the same address.
//
// A block starts out private: its mirror is only the place through which copies pass. Once a kernel
// could reach it, it is shared, and what either side writes travels to the other.
#pragma once

#include <condition_variable>
#include <list>
#include <optional>
#include <vector>

#include "interposer/memory/address_space.h"
#include "interposer/ordering/timeline.h"
#include "proto/wire/shadow.h"

namespace gpurun::interposer {

struct PinnedBlock {
  Id id = 0;
  Context* context = nullptr;
  unsigned flags = 0;
  Range pages;
  std::optional<wire::Shadow> shadow;  // Once shared.

  // While private:
  uint64_t copies = 0;          // Commands that have used the mirror.
  uint64_t copies_settled = 0;  // Those of them that are known to have reached the worker.
  std::list<Range> downloads;   // That have not landed.

  bool AwaitsDownload(Range range) const;
};

// Every method needs the monitor's lock.
class PinnedMemory {
 public:
  using Entry = RangeMap<PinnedBlock>::Entry;

  PinnedMemory(Monitor& monitor, Objects& objects, Connection& connection, Timeline& timeline,
               AddressSpace& addresses)
      : monitor_(monitor),
        objects_(objects),
        connection_(connection),
        timeline_(timeline),
        addresses_(addresses) {}

  // These wait. No work may still use what is freed.
  CUresult Allocate(Context& context, uint64_t size, unsigned flags, void** memory);
  CUresult Free(Entry& entry);

  // Call just before posting the end of the context.
  void ForgetContext(const Context& context);

  Entry* Find(uint64_t address) { return blocks_.Find(address); }

  // Waits if copies have used the block.
  CUresult Share(Entry& entry);

  // Shares the blocks to which an aligned word of the parameters points.
  CUresult ShareReferenced(Bytes parameters);

  // Sends what the host has written to shared blocks. It arrives before any later command.
  void SendHostWrites() {
    if (!shared_.empty()) SendChanges();
  }

  // Makes the mirror hold the range's present bytes before any later command.
  void SendContents(Range range);

  // The worker's notice.
  [[nodiscard]] bool ApplyDeviceWrites(std::span<const wire::Patch> patches);

 private:
  void SendChanges();
  void WriteMirror(uint64_t address, Bytes bytes);
  void Discard(const Entry& entry);
  [[noreturn]] void KeepInStepWhileWorkRuns();

  Monitor& monitor_;
  Objects& objects_;
  Connection& connection_;
  Timeline& timeline_;
  AddressSpace& addresses_;
  RangeMap<PinnedBlock> blocks_;
  std::vector<wire::Shadow*> shared_;
  std::condition_variable work_may_run_;
  bool thread_started_ = false;
};

}  // namespace gpurun::interposer
