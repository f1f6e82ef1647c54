#include "interposer/memory/pinned_memory.h"

#include <algorithm>

#include "interposer/core/options.h"
#include "interposer/core/threads.h"
#include "proto/wire/region.h"

namespace gpurun::interposer {

bool PinnedBlock::AwaitsDownload(Range range) const {
  return std::ranges::any_of(downloads, [&](Range download) { return download.Overlaps(range); });
}

CUresult PinnedMemory::Allocate(Context& context, uint64_t size, unsigned flags, void** memory) {
  const std::optional<Range> pages = addresses_.TakeFromWindow(size);
  if (!pages) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult status =
      wire::CommitAddresses(*pages)
          ? connection_.Ask(context.id, wire::CreateMirror{pages->start, pages->size})
          : CUDA_ERROR_OUT_OF_MEMORY;
  if (status != CUDA_SUCCESS) {
    wire::DecommitAddresses(*pages);
    addresses_.ReturnToWindow(*pages);
    return status;
  }
  Entry& entry = blocks_.Insert({pages->start, size}, {objects_.NewId(), &context, flags, *pages});
  *memory = PointerTo(pages->start);
  return GetOptions().strict_pinned ? Share(entry) : CUDA_SUCCESS;
}

CUresult PinnedMemory::Free(Entry& entry) {
  const Id context = entry.value.context->id;
  const uint64_t address = entry.range.start;
  Discard(entry);
  blocks_.Erase(address);
  return connection_.Ask(context, wire::DestroyMirror{address});
}

void PinnedMemory::ForgetContext(const Context& context) {
  blocks_.EraseIf([&](const Entry& entry) {
    if (entry.value.context != &context) return false;
    Discard(entry);
    return true;
  });
}

void PinnedMemory::Discard(const Entry& entry) {
  const PinnedBlock& block = entry.value;
  if (block.shadow) std::erase(shared_, &*block.shadow);
  wire::DecommitAddresses(block.pages);
  addresses_.ReturnToWindow(block.pages);
}

CUresult PinnedMemory::Share(Entry& entry) {
  PinnedBlock& block = entry.value;
  // Sharing travels on the side lane, and must not overtake copies on the command lane.
  while (!block.shadow && block.copies_settled != block.copies) {
    const uint64_t copies = block.copies;
    GPURUN_TRY(connection_.Await([&] { return block.downloads.empty(); }));
    GPURUN_TRY(connection_.Ask(0, wire::Ping{}));
    block.copies_settled = std::max(block.copies_settled, copies);
  }
  if (block.shadow) return CUDA_SUCCESS;

  if (!thread_started_) StartThread("gpurun-mirror", [this] { KeepInStepWhileWorkRuns(); });
  thread_started_ = true;
  wire::Shadow& shadow = block.shadow.emplace(entry.range);
  shared_.push_back(&shadow);
  WriteMirror(entry.range.start, shadow.known());
  connection_.SendAside(wire::ShareMirror{entry.range.start, entry.range.size});
  work_may_run_.notify_one();
  return CUDA_SUCCESS;
}

CUresult PinnedMemory::ShareReferenced(Bytes parameters) {
  const Range window = addresses_.window();
  for (size_t end = sizeof(uint64_t); end <= parameters.size(); end += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &parameters[end - sizeof word], sizeof word);
    if (!window.Contains(word)) [[likely]]
      continue;
    if (Entry* entry = blocks_.Find(word)) GPURUN_TRY(Share(*entry));
  }
  return CUDA_SUCCESS;
}

void PinnedMemory::SendContents(Range range) {
  const Entry* entry = blocks_.FindAll(range);
  if (entry == nullptr) return;
  if (entry->value.shadow) return SendChanges();
  WriteMirror(range.start, {PointerTo(range.start), range.size});
}

bool PinnedMemory::ApplyDeviceWrites(std::span<const wire::Patch> patches) {
  return std::ranges::all_of(patches, [&](const wire::Patch& patch) {
    // The block may have been freed while the patch was on its way.
    Entry* entry = blocks_.Find(patch.address);
    return entry == nullptr || !entry->value.shadow || entry->value.shadow->Apply(patch);
  });
}

void PinnedMemory::SendChanges() {
  std::vector<wire::Patch> changes;
  for (wire::Shadow* shadow : shared_) shadow->Collect(changes);
  wire::ForEachBatch(changes, [&](std::vector<wire::Patch> patches) {
    connection_.SendAside(wire::PatchMirror{std::move(patches)});
  });
  work_may_run_.notify_one();
}

void PinnedMemory::WriteMirror(uint64_t address, Bytes bytes) {
  for (const auto [offset, size] : wire::Chunks(bytes.size())) {
    connection_.SendAside(wire::WriteMirror{address + offset, bytes.subspan(offset, size)});
  }
}

// A running kernel may wait for the host to write, and the host for the kernel, without any call.
void PinnedMemory::KeepInStepWhileWorkRuns() {
  std::lock_guard lock(monitor_);
  wire::ScanPace pace;
  while (true) {
    monitor_.Wait(work_may_run_, [&] {
      return !shared_.empty() && timeline_.is_busy() && connection_.status() == CUDA_SUCCESS;
    });
    const uint64_t work_before = timeline_.work_count();
    monitor_.Sleep(pace.interval());
    pace.Time([&] { SendHostWrites(); });
    // The worker looks for the device's writes only while a fence is open.
    if (timeline_.work_count() == work_before) timeline_.FenceEverything();
  }
}

}  // namespace gpurun::interposer
