#include "server/softgpu/ptx/isa/access.h"

#include <array>
#include <charconv>
#include <string>

namespace gpurun::ptx {
namespace {

std::string Describe(const Access& access, uint64_t address) {
  const char* space = access.space == Space::kShared  ? "shared "
                      : access.space == Space::kLocal ? "local "
                      : access.space == Space::kParam ? "parameter "
                                                      : "";
  std::array<char, 16> hex{};
  char* end = std::to_chars(hex.begin(), hex.end(), address, 16).ptr;
  return std::string(access.writes ? "write of " : "read of ") + std::to_string(access.bytes) +
         " bytes at " + space + "address 0x" + std::string(hex.begin(), end);
}

}  // namespace

std::byte* LocateLane(Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                      const Access& access) {
  const Window window =
      HasWideAddresses(access.space) ? warp.WindowAt(address) : warp.WindowOf(access.space);
  if (address % access.bytes != 0) {
    warp.Fail(Fault::Kind::kMisalignedAddress, "misaligned " + Describe(access, address),
              instruction, lane);
  }
  if (!window.Holds(address, access.bytes) || (access.writes && !window.writable)) {
    warp.Fail(Fault::Kind::kIllegalAddress, "illegal " + Describe(access, address), instruction,
              lane);
  }
  return window.host + (address - window.address) + size_t{window.lane_stride} * lane;
}

bool TakeAccessHints(Decoder& decoder) {
  // The cache policy that comes with the hint is the last operand.
  if (decoder.Take(".L2::cache_hint")) decoder.IgnoreLastOperand();
  const bool watches = decoder.TakeOneOf({".volatile", ".relaxed", ".acquire", ".cv"}).has_value();
  decoder.Ignore({".weak", ".release", ".acq_rel", ".mmio", ".cta", ".cluster", ".gpu", ".sys",
                  ".nc", ".ca", ".cg", ".cs", ".lu", ".wb", ".wt"});
  decoder.IgnorePrefixed(".L1::");
  decoder.IgnorePrefixed(".L2::");
  return watches;
}

uint32_t TakeVectorSize(Decoder& decoder) {
  const std::optional<size_t> index = decoder.TakeOneOf({".v2", ".v4", ".v8"});
  return index ? 2 << *index : 1;
}

}  // namespace gpurun::ptx
