// Runs PTX snippets over a small device memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "server/softgpu/ptx/execute.h"

namespace gpurun::ptx {

using Words = std::vector<uint32_t>;

inline constexpr char kPtxHeader[] = ".version 8.7\n.target sm_90\n.address_size 64\n";

// A snippet is the body of a kernel. It has the registers %p0-7, %h0-7 (16 bits), %r0-15 and
// %d0-7 (64 bits), and finds these set:
//   %t       the thread's position in the grid
//   %buffer  the address of the buffer
//   %mine    the address of the buffer's word number %t
class TestDevice : public AddressSpace {
 public:
  static constexpr uint64_t kBufferAddress = 0x7000'0000'0000;
  static constexpr uint64_t kDataAddress = 0x7100'0000'0000;
  static constexpr size_t kBufferWords = 4096;

  // Runs a kernel whose parameter is the buffer's address.
  std::optional<Fault> RunKernel(const std::string& module_text, const std::string& name);
  // `declarations` go before the kernel. Throws if the text does not parse.
  std::optional<Fault> Run(const std::string& snippet, const std::string& declarations = "");
  // Runs a snippet that must not fault, and returns the %r0 that each thread ends with.
  Words Results(const std::string& snippet, const std::string& declarations = "");

  std::optional<Mapping> Find(uint64_t address) override;

  Launch launch{.block = {32}};
  Words buffer = Words(kBufferWords);
  bool buffer_writable = true;

 private:
  std::vector<std::byte> data_;
};

// {value(0), ..., value(count - 1)}
template <typename Function>
Words Tabulate(uint32_t count, Function value) {
  Words words;
  for (uint32_t i = 0; i < count; ++i) words.push_back(value(i));
  return words;
}

}  // namespace gpurun::ptx
