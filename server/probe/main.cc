// gpurun-probe: describes the machine's GPUs as JSON. It is a program of its own so that gpurund
// never holds a context, and outlives a driver that crashes or hangs.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "server/probe/survey.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: gpurun-probe CUDA_LIBRARY NVML_LIBRARY [INDEX|UUID...]\n", stderr);
    return 2;
  }
  const int output = dup(STDOUT_FILENO);
  const int captured = memfd_create("driver-output", MFD_CLOEXEC);
  dup2(captured, STDOUT_FILENO);
  dup2(captured, STDERR_FILENO);

  auto report = gpurun::probe::Survey(argv[1], argv[2], {argv + 3, argv + argc});

  std::fflush(nullptr);
  std::array<char, 4096> text{};
  if (const ssize_t size = pread(captured, text.data(), text.size(), 0); size > 0) {
    report.driver_output.assign(text.data(), size);
  }
  return dprintf(output, "%s\n", gpurun::probe::EncodeReport(report).c_str()) > 0 ? 0 : 1;
}
