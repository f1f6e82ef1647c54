#include "proto/wire/shadow.h"

#include <atomic>
#include <cstring>

#include "proto/wire/region.h"

namespace gpurun::wire {
namespace {

using Word = uint64_t;

// Whole words are loaded and stored at once, so that a flag is not seen half written.
std::atomic_ref<Word> WordAt(uint64_t address) {
  return std::atomic_ref(*reinterpret_cast<Word*>(address));
}

// Bit i says that byte i is not zero.
uint64_t NonzeroBytes(Word word) {
  constexpr Word kLowBits = 0x7f7f'7f7f'7f7f'7f7f;
  const Word high_bits = (word | ((word & kLowBits) + kLowBits)) & ~kLowBits;
  return (high_bits >> 7) * 0x0102'0408'1020'4080 >> 56;
}

}  // namespace

Shadow::Shadow(Range live)
    : start_(live.start),
      known_(PointerTo(live.start), PointerTo(live.start + RoundUp(live.size, Patch::kBytes))) {}

Bytes Shadow::Snapshot(Range part) {
  std::byte* known = known_.data() + (part.start - start_);
  std::copy_n(PointerTo(part.start), part.size, known);
  return {known, part.size};
}

void Shadow::Collect(std::vector<Patch>& patches) {
  for (size_t page = 0; page < known_.size(); page += kPageBytes) {
    const size_t end = std::min(page + kPageBytes, known_.size());
    if (std::memcmp(PointerTo(start_ + page), &known_[page], end - page) == 0) continue;
    for (size_t offset = page; offset < end; offset += Patch::kBytes) CollectBlock(offset, patches);
  }
}

void Shadow::CollectBlock(size_t offset, std::vector<Patch>& patches) {
  Patch patch{.address = start_ + offset};
  for (size_t i = 0; i < Patch::kBytes; i += sizeof(Word)) {
    const Word word = WordAt(patch.address + i).load(std::memory_order_acquire);
    Word known = 0;
    std::memcpy(&known, &known_[offset + i], sizeof(Word));
    std::memcpy(&patch.bytes[i], &word, sizeof(Word));
    patch.mask |= NonzeroBytes(word ^ known) << i;
  }
  if (patch.mask == 0) return;
  std::memcpy(&known_[offset], patch.bytes.data(), Patch::kBytes);
  patches.push_back(patch);
}

bool Shadow::Apply(const Patch& patch) {
  if (patch.address % Patch::kBytes != 0 || !range().Contains(patch.address)) return false;
  std::byte* known = &known_[patch.address - start_];
  for (size_t i = 0; i < Patch::kBytes; i += sizeof(Word)) {
    const auto mask = static_cast<uint8_t>(patch.mask >> i);
    if (mask == 0xff) {
      Word word = 0;
      std::memcpy(&word, &patch.bytes[i], sizeof(Word));
      std::memcpy(known + i, &word, sizeof(Word));
      WordAt(patch.address + i).store(word, std::memory_order_release);
      continue;
    }
    for (unsigned bits = mask; bits != 0; bits &= bits - 1) {
      const size_t byte = i + std::countr_zero(bits);
      known[byte] = *PointerTo(patch.address + byte) = patch.bytes[byte];
    }
  }
  return true;
}

bool Shadow::Write(uint64_t address, Bytes bytes) {
  if (!range().Contains({address, bytes.size()})) return false;
  std::ranges::copy(bytes, known_.data() + (address - start_));
  std::ranges::copy(bytes, PointerTo(address));
  return true;
}

}  // namespace gpurun::wire
