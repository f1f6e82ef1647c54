#include "proto/abi/export_tables/md2.h"

#include <algorithm>
#include <vector>

namespace gpurun::abi {
namespace {

constexpr size_t kBlockSize = sizeof(Md2Block);
constexpr int kRounds = 18;

// The RFC's permutation, made from the digits of pi.
constexpr std::array<uint8_t, 256> kSubstitution = {
    41,  46,  67,  201, 162, 216, 124, 1,   61,  54,  84,  161, 236, 240, 6,   19,  98,  167, 5,
    243, 192, 199, 115, 140, 152, 147, 43,  217, 188, 76,  130, 202, 30,  155, 87,  60,  253, 212,
    224, 22,  103, 66,  111, 24,  138, 23,  229, 18,  190, 78,  196, 214, 218, 158, 222, 73,  160,
    251, 245, 142, 187, 47,  238, 122, 169, 104, 121, 145, 21,  178, 7,   63,  148, 194, 16,  137,
    11,  34,  95,  33,  128, 127, 93,  154, 90,  144, 50,  39,  53,  62,  204, 231, 191, 247, 151,
    3,   255, 25,  48,  179, 72,  165, 181, 209, 215, 94,  146, 42,  172, 86,  170, 198, 79,  184,
    56,  210, 150, 164, 125, 182, 118, 252, 107, 226, 156, 116, 4,   241, 69,  157, 112, 89,  100,
    113, 135, 32,  134, 91,  207, 101, 230, 45,  168, 2,   27,  96,  37,  173, 174, 176, 185, 246,
    28,  70,  97,  105, 52,  64,  126, 15,  85,  71,  163, 35,  221, 81,  175, 58,  195, 92,  249,
    206, 186, 197, 234, 38,  44,  83,  13,  110, 133, 40,  132, 9,   211, 223, 205, 244, 65,  129,
    77,  82,  106, 220, 55,  200, 108, 193, 171, 250, 36,  225, 123, 8,   12,  189, 177, 74,  120,
    136, 149, 139, 227, 99,  232, 109, 233, 203, 213, 254, 59,  0,   29,  57,  242, 239, 183, 14,
    102, 88,  208, 228, 166, 119, 114, 248, 235, 117, 75,  10,  49,  68,  80,  180, 143, 237, 31,
    26,  219, 153, 141, 51,  159, 17,  131, 20};

Md2Block Checksum(const std::vector<uint8_t>& padded) {
  Md2Block checksum{};
  uint8_t last = 0;
  for (size_t i = 0; i < padded.size(); ++i) {
    last = checksum[i % kBlockSize] ^= kSubstitution[padded[i] ^ last];
  }
  return checksum;
}

void Absorb(const uint8_t* block, Md2Block& digest) {
  std::array<uint8_t, 3 * kBlockSize> state;
  for (size_t i = 0; i < kBlockSize; ++i) {
    state[i] = digest[i];
    state[kBlockSize + i] = block[i];
    state[2 * kBlockSize + i] = digest[i] ^ block[i];
  }
  uint8_t carry = 0;
  for (int round = 0; round < kRounds; ++round) {
    for (uint8_t& byte : state) carry = byte ^= kSubstitution[carry];
    carry += round;
  }
  std::copy_n(state.begin(), kBlockSize, digest.begin());
}

Md2Block KeyedMd2(const Md2Block& key, uint8_t pad, Bytes message) {
  std::vector<std::byte> input;
  for (uint8_t byte : key) input.push_back(static_cast<std::byte>(byte ^ pad));
  input.insert(input.end(), message.begin(), message.end());
  return Md2(input);
}

}  // namespace

Md2Block Md2(Bytes message) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(message.data());
  std::vector<uint8_t> input(bytes, bytes + message.size());
  const uint8_t padding = kBlockSize - input.size() % kBlockSize;
  input.resize(input.size() + padding, padding);

  Md2Block digest{};
  for (size_t at = 0; at < input.size(); at += kBlockSize) Absorb(&input[at], digest);
  Absorb(Checksum(input).data(), digest);
  return digest;
}

Md2Block HmacMd2(const Md2Block& key, Bytes message) {
  return KeyedMd2(key, 0x5c, BytesOf(KeyedMd2(key, 0x36, message)));
}

}  // namespace gpurun::abi
