#include "server/softgpu/ptx/module.h"

#include <gtest/gtest.h>

#include <bit>

#include "tests/unit/ptx/test_device.h"

namespace gpurun::ptx {
namespace {

constexpr char kModule[] = R"(
  .file 1 "a{b.cu"
  .extern .shared .align 16 .b8 dynamic[];
  .shared .align 4 .b8 unused[1000];
  .shared .align 8 .b8 of_helper[24];
  .const .align 4 .f32 scale[3] = {0f3F800000, -2.5};
  .global .align 8 .u64 pointer = generic(scale)+4;
  .global .align 1 .u8 bytes[2] = {0xFF(pointer), 0xFF00(pointer)};
  .func helper();
  .visible .entry first(.param .u8 a, .param .u64 .ptr .global .align 1 b,
                        .param .align 16 .b8 c[20], .param .f32 d) .maxntid 64, 2, 1 {
    // A comment with a } in it.
    .shared .u32 own; .local .align 4 .b8 depot[40]; /* { */
    .loc 1 2 3
    st.shared.u32 [own], 1; st.shared.u32 [dynamic], 1; st.local.u32 [depot], 1;
    call helper;
  }
  .func helper() { st.shared.u32 [of_helper], 1; }
  .entry second() .reqntid 8, 4 { ret; }
  .entry broken() { .reg %r; }
  .section .debug_info { .b8 1 })";

std::shared_ptr<const Module> Parsed() { return *Module::Parse(std::string(kPtxHeader) + kModule); }

TEST(Module, ListsKernelsWithoutDecodingThem) {
  const auto module = Parsed();
  EXPECT_EQ(module->version(), 87);
  EXPECT_EQ(module->target(), 90);
  EXPECT_EQ(std::vector(module->kernel_names().begin(), module->kernel_names().end()),
            (std::vector<std::string_view>{"first", "second", "broken"}));
  EXPECT_EQ(module->GetKernel("helper").error().message, "the PTX has no kernel helper");
  EXPECT_EQ(module->GetKernel("broken").error().message,
            "invalid PTX in kernel broken: expected a type, found '%r'");
}

TEST(Module, DescribesKernels) {
  const auto module = Parsed();
  const Kernel& first = **module->GetKernel("first");
  Words layout;
  for (const Parameter& p : first.parameters) layout.insert(layout.end(), {p.offset, p.size});
  EXPECT_EQ(layout, (Words{0, 1, 8, 8, 16, 20, 36, 4}));
  EXPECT_EQ(first.parameter_bytes, 40);
  EXPECT_EQ(first.shared_bytes, 32);
  EXPECT_GE(first.local_bytes, 40);
  EXPECT_EQ(first.max_threads, 128);
  EXPECT_EQ((*module->GetKernel("second"))->required_block, (Dim3{8, 4, 1}));
}

TEST(Module, InitialisesVariablesForTheirAddress) {
  const auto module = Parsed();
  ASSERT_EQ(module->variables().size(), 3);
  EXPECT_TRUE(module->variables()[0].constant);
  EXPECT_EQ(module->variables()[1].name, "pointer");
  EXPECT_EQ(module->variables()[1].offset, 16);
  ASSERT_EQ(module->data_bytes(), 26);

  Words data(7, 0xEEEEEEEE);
  ASSERT_TRUE(module->InitializeData(0x5'0000'AB00, MutableBytesAt(data.data(), 26)));
  EXPECT_EQ(data, (Words{0x3F800000, std::bit_cast<uint32_t>(-2.5F), 0, 0, 0xAB04, 5, 0xEEEEAB10}));
}

TEST(Module, SaysWhereTheTextIsWrong) {
  EXPECT_EQ(Module::Parse("hello").error().message,
            "invalid PTX: line 1: expected '.version', found 'hello'");
  EXPECT_EQ(Module::Parse(std::string(kPtxHeader) + ".global .align 3 .u8 x;").error().message,
            "invalid PTX: line 4: invalid alignment 3");
}

TEST(Module, TextWithAnyOneCharacterMissingGivesAKernelOrAnError) {
  const std::string text = std::string(kPtxHeader) + kModule;
  size_t errors = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    for (const std::string& damaged : {text.substr(0, i), text.substr(0, i) + text.substr(i + 1)}) {
      const auto module = Module::Parse(damaged);
      errors += !module || !(*module)->GetKernel("first");
    }
  }
  EXPECT_GT(errors, text.size() / 2);
}

}  // namespace
}  // namespace gpurun::ptx
