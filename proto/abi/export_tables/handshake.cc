#include "proto/abi/export_tables/handshake.h"

#include <bit>
#include <vector>

namespace gpurun::abi {
namespace {

static_assert(std::has_unique_object_representations_v<HandshakeProcess>);
static_assert(std::has_unique_object_representations_v<HandshakeDevice>);

constexpr std::array<uint64_t, 2> kFixedAnswers[] = {{0x3341181C03CB675C, 0x8ED383AA1F4CD1E8},
                                                     {0x1841181C03CB675C, 0x8ED383AA1F4CD1E8}};
constexpr Md2Block kKey = {0x14, 0x6a, 0xdd, 0xae, 0x53, 0xa9, 0xa7, 0x52,
                           0xaa, 0x08, 0x41, 0x36, 0x0b, 0xf5, 0x5a, 0x9f};

}  // namespace

Md2Block HandshakeAnswer(const HandshakeProcess& process,
                         std::span<const HandshakeDevice> devices) {
  const uint32_t question = process.version % 10;
  if (question < std::size(kFixedAnswers)) return std::bit_cast<Md2Block>(kFixedAnswers[question]);

  std::vector<std::byte> message;
  for (Bytes part : {BytesOf(process), std::as_bytes(devices)}) {
    message.insert(message.end(), part.begin(), part.end());
  }
  return HmacMd2(kKey, message);
}

}  // namespace gpurun::abi
