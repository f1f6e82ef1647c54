#include "proto/image/fatbin.h"

#include <algorithm>
#include <tuple>

#include "proto/image/fatbin_layout.h"
#include "proto/image/reading.h"

namespace gpurun::image {
namespace {

Compression CompressionOf(uint64_t flags) {
  if (flags & FatbinEntryHeader::kZstd) return Compression::kZstd;
  if (flags & FatbinEntryHeader::kLz4) return Compression::kLz4;
  if (flags & (FatbinEntryHeader::kZlib | FatbinEntryHeader::kLz4Variant)) {
    return Compression::kOther;
  }
  return Compression::kNone;
}

Portability PortabilityOf(uint64_t flags) {
  if (flags & FatbinEntryHeader::kArchitectureSpecific) return Portability::kArchitecture;
  if (flags & FatbinEntryHeader::kFamilySpecific) return Portability::kFamily;
  return Portability::kGeneric;
}

// The header points at the source file's name and, for PTX, at the compiler's options.
bool TextsLieWithin(const FatbinEntryHeader& header, Bytes record) {
  if (!Slice(record, header.name_offset, header.name_size)) return false;
  if (header.kind != static_cast<uint16_t>(EntryKind::kPtx) || header.options_offset == 0) {
    return true;
  }
  const auto options = Read<FatbinText>(record, header.options_offset);
  return options && Slice(record, options->offset, options->size);
}

Result<FatbinEntry> ReadFirstEntry(Bytes body) {
  const auto header = Read<FatbinEntryHeader>(body);
  if (!header || header->header_size < sizeof(FatbinEntryHeader)) {
    return Error{"a fatbin entry's header is cut short"};
  }
  const auto padded = Slice(body, header->header_size, header->padded_size);
  if (!padded) return Error{"a fatbin entry reaches past the end of the fatbin"};

  FatbinEntry entry = {
      .kind = static_cast<EntryKind>(header->kind),
      .sm = header->sm,
      .portability = PortabilityOf(header->flags),
      .compression = CompressionOf(header->flags),
      .payload = *padded,
      .expanded_size = padded->size(),
      .record = body.first(header->header_size + padded->size()),
  };
  if (!TextsLieWithin(*header, entry.record)) {
    return Error{"a fatbin entry's name or options lie outside it"};
  }
  if (entry.compression != Compression::kNone) {
    if (header->compressed_size > padded->size()) {
      return Error{"a fatbin entry's compressed data is larger than the entry"};
    }
    entry.payload = padded->first(header->compressed_size);
    entry.expanded_size = header->expanded_size;
  }
  return entry;
}

// CUDA 13 renamed sm_101 to sm_110.
uint32_t Canonical(uint32_t sm) { return sm == 101 ? 110 : sm; }

bool SameFamily(uint32_t a, uint32_t b) { return Canonical(a) / 10 == Canonical(b) / 10; }

bool IsOfKnownKind(const FatbinEntry& entry) {
  return entry.kind == EntryKind::kPtx || entry.kind == EntryKind::kElf;
}

// Which suitable entry is best is left to the driver, which may even be told to prefer PTX.
std::vector<Bytes> RecordsToKeep(const std::vector<FatbinEntry>& entries, uint32_t sm) {
  // An entry that we do not understand might refer to the others.
  const bool keep_all = !std::ranges::all_of(entries, IsOfKnownKind);

  std::vector<Bytes> records;
  for (const FatbinEntry& entry : entries) {
    if (keep_all || Suits(entry, sm)) records.push_back(entry.record);
  }
  // The driver must still say that there is no code for this GPU, not that the image is invalid.
  if (records.empty() && !entries.empty()) {
    const auto size = [](const FatbinEntry& entry) { return entry.record.size(); };
    records.push_back(std::ranges::min(entries, {}, size).record);
  }
  return records;
}

}  // namespace

Result<std::vector<FatbinEntry>> ListEntries(Bytes fatbin) {
  const auto header = Read<FatbinHeader>(fatbin);
  if (!header || header->magic != FatbinHeader::kMagic ||
      header->header_size < sizeof(FatbinHeader)) {
    return Error{"the image has no fatbin header"};
  }
  auto body = Slice(fatbin, header->header_size, header->body_size);
  if (!body) return Error{"the fatbin is shorter than its header says"};

  std::vector<FatbinEntry> entries;
  while (!body->empty()) {
    const auto entry = ReadFirstEntry(*body);
    if (!entry) return entry.error();
    entries.push_back(*entry);
    body = body->subspan(entry->record.size());
  }
  return entries;
}

bool Suits(const FatbinEntry& entry, uint32_t sm) {
  if (entry.portability == Portability::kArchitecture) return Canonical(entry.sm) == Canonical(sm);
  const bool crosses_families =
      entry.kind == EntryKind::kPtx && entry.portability == Portability::kGeneric;
  if (crosses_families && entry.sm <= sm) return true;
  return SameFamily(entry.sm, sm) && Canonical(entry.sm) <= Canonical(sm);
}

const FatbinEntry* BestEntry(const std::vector<FatbinEntry>& entries, EntryKind kind, uint32_t sm) {
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind != kind || !Suits(entry, sm)) continue;
    if (best == nullptr ||
        std::tie(entry.sm, entry.portability) > std::tie(best->sm, best->portability)) {
      best = &entry;
    }
  }
  return best;
}

std::vector<std::byte> TrimmedFatbin::Join() const {
  size_t size = header.size();
  for (Bytes record : records) size += record.size();
  std::vector<std::byte> fatbin = header;
  fatbin.reserve(size);
  for (Bytes record : records) fatbin.insert(fatbin.end(), record.begin(), record.end());
  return fatbin;
}

Result<TrimmedFatbin> Trim(Bytes fatbin, uint32_t sm) {
  const auto entries = ListEntries(fatbin);
  if (!entries) return entries.error();

  auto header = ReadUnchecked<FatbinHeader>(fatbin.data());
  TrimmedFatbin trimmed = {.header = {fatbin.begin(), fatbin.begin() + header.header_size},
                           .records = RecordsToKeep(*entries, sm)};
  header.body_size = 0;
  for (Bytes record : trimmed.records) header.body_size += record.size();
  std::ranges::copy(BytesOf(header), trimmed.header.begin());
  return trimmed;
}

}  // namespace gpurun::image
