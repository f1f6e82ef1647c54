#include "proto/abi/export_tables/handshake.h"

#include <gtest/gtest.h>

namespace gpurun::abi {
namespace {

std::string Md2Of(std::string_view text) {
  return ToHex(BytesOf(Md2(BytesAt(text.data(), text.size()))));
}

std::string AnswerTo(uint32_t version) {
  const HandshakeProcess process = {13000, version, 1, 2, 0x1000, 0x2000, 0x3000, 1700000000};
  const HandshakeDevice device = {
      {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}}, 0, 0x41, 0};
  return ToHex(BytesOf(HandshakeAnswer(process, {&device, 1})));
}

TEST(Md2, MatchesRfc1319) {
  EXPECT_EQ(Md2Of(""), "8350e5a3e24c153df2275c9f80692773");
  EXPECT_EQ(Md2Of("abc"), "da853b0d3f88d99b30283a69e6ded6bb");
  EXPECT_EQ(Md2Of("abcdefghijklmnopqrstuvwxyz"), "4e8ddff3650292ab5a4108c3aa47940b");
}

TEST(Handshake, TheFirstTwoAnswersAreFixed) {
  EXPECT_EQ(AnswerTo(13000), "5c67cb031c184133e8d14c1faa83d38e");
  EXPECT_EQ(AnswerTo(12091), "5c67cb031c184118e8d14c1faa83d38e");
}

TEST(Handshake, TheThirdAnswerCoversProcessAndDevices) {
  EXPECT_EQ(AnswerTo(13002), "8f8329c9309c745da0e8aa8f41a3415d");
}

}  // namespace
}  // namespace gpurun::abi
