#include <gtest/gtest.h>

#include <random>

#include "proto/calls/messages.h"
#include "proto/wire/launch_attributes.h"
#include "tests/unit/wire/scripted_channel.h"

namespace gpurun::wire {
namespace {

// Released sizes, which a newer toolkit's headers must not change.
static_assert(sizeof(Header) == 12 && sizeof(DeviceInfo) == 1288 && sizeof(LaunchShape) == 28);
static_assert(sizeof(FunctionAttributes) == 160 && sizeof(LaunchAttribute) == 36);
static_assert(sizeof(ParameterSlot) == 8 && sizeof(JitOption) == 16 && sizeof(Patch) == 80);
static_assert(sizeof(CUmemAllocationProp) == 32 && sizeof(CUmemPoolProps) == 88);
static_assert(sizeof(CUmemAccessDesc) == 12);

Bytes BodyOf(const Encoder& encoder) { return encoder.bytes().subspan(sizeof(Header)); }

TEST(CodecTest, LayoutIsLittleEndianWithoutPadding) {
  Encoder encoder;
  PutFrame(encoder, GetKernel{0x0102, 3, "ab"}, 7);
  EXPECT_EQ(ToHex(encoder.bytes()),
            "16000000"
            "65000000"
            "07000000"
            "0201000000000000"
            "0300000000000000"
            "020000006162");
}

TEST(CodecTest, EveryKindOfFieldSurvives) {
  const std::string parameters = "opaque";
  const Launch sent{1, 2, {{3, 4, 5}, {6, 7, 8}, 9}, 1, {{4}, {6}}, BytesAt(parameters.data(), 6)};
  Encoder encoder;
  PutFrame(encoder, sent);
  Launch received;
  ASSERT_TRUE(Decode(BodyOf(encoder), received));
  EXPECT_EQ(received.function, 2U);
  EXPECT_EQ(received.shape.block, sent.shape.block);
  EXPECT_EQ(received.attributes, sent.attributes);
  EXPECT_EQ(ToHex(received.parameters), ToHex(sent.parameters));

  encoder.Clear();
  encoder.PutFields(ListFunctions::Reply{{"one", "", "three"}});
  ListFunctions::Reply reply;
  ASSERT_TRUE(Decode(encoder.bytes(), reply));
  EXPECT_EQ(reply.names, (std::vector<std::string>{"one", "", "three"}));
}

TEST(CodecTest, RefusesEveryTruncationAndAnyExcess) {
  Encoder encoder;
  PutFrame(encoder, LoadCode{1, CodeKind::kLibrary, {}, {{2, 3}}});
  LoadCode message;
  for (size_t size = 0; size < BodyOf(encoder).size(); ++size) {
    EXPECT_FALSE(Decode(BodyOf(encoder).first(size), message)) << size;
  }
  EXPECT_TRUE(Decode(BodyOf(encoder), message));
  encoder.Put(uint8_t{0});
  EXPECT_FALSE(Decode(BodyOf(encoder), message));
}

TEST(CodecTest, ACountBeyondTheInputAllocatesNothing) {
  Completed message;
  EXPECT_FALSE(Decode(BytesOf(UINT32_MAX), message));
  EXPECT_EQ(message.fences.capacity(), 0U);
}

TEST(CodecTest, AMessageIsRefusedOnAnotherLane) {
  Encoder encoder;
  PutFrame(encoder, OpenGate{1});
  const Frame frame{{8, OpenGate::kOpcode, 0}, BodyOf(encoder)};
  const auto accept = [](const auto& /*message*/) { return true; };
  EXPECT_TRUE(VisitSideMessage(frame, accept));
  EXPECT_FALSE(VisitCommand(frame, accept));
  EXPECT_FALSE(VisitNotice(frame, accept));
}

TEST(FramingTest, FindsTheFramesHoweverTheBytesArrive) {
  std::mt19937 random(1);
  std::vector<std::vector<std::byte>> payloads;
  Encoder encoder;
  for (uint8_t i = 0; i < 40; ++i) {
    payloads.emplace_back(random() % (i % 8 == 0 ? kChunkBytes : 300), std::byte{i});
    PutFrame(encoder, ImagePart{payloads.back()});
  }
  for (const size_t piece : {size_t{11}, size_t{4096}, SIZE_MAX}) {
    ScriptedChannel channel(encoder.bytes(), piece);
    FrameReader reader(channel);
    std::vector<std::vector<std::byte>> received;
    while (reader.Fill()) {
      while (const std::optional<Frame> frame = reader.Next()) {
        ImagePart part;
        ASSERT_TRUE(Decode(frame->body, part));
        received.emplace_back(part.data.begin(), part.data.end());
      }
    }
    EXPECT_TRUE(received == payloads) << piece;
  }
}

TEST(FramingTest, RefusesAnOversizedFrameFromItsHeader) {
  const Header header{kMaxBodyBytes + 1, Ping::kOpcode, 0};
  ScriptedChannel channel(BytesOf(header));
  FrameReader reader(channel);
  ASSERT_TRUE(reader.Fill());
  EXPECT_FALSE(reader.Next());
  const Result<size_t> more = reader.Fill();
  ASSERT_FALSE(more);
  EXPECT_NE(more.error().message.find("the limit is 16 MiB"), std::string::npos);
}

TEST(LaunchAttributeTest, UnusedBytesDoNotTravelAndHandlesAreRefused) {
  CUlaunchAttribute dirty;
  std::memset(&dirty, 0x5a, sizeof dirty);
  dirty.id = CU_LAUNCH_ATTRIBUTE_PRIORITY;
  dirty.value.priority = -2;
  CUlaunchAttribute clean{.id = CU_LAUNCH_ATTRIBUTE_PRIORITY};
  clean.value.priority = -2;
  EXPECT_EQ(ToWire(dirty), ToWire(clean));
  EXPECT_EQ(FromWire(*ToWire(dirty))->value.priority, -2);
  EXPECT_FALSE(FromWire({CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT}));
}

}  // namespace
}  // namespace gpurun::wire
