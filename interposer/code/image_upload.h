// Getting a code image to the worker, and loaded.
#pragma once

#include "interposer/core/objects.h"
#include "interposer/link/connection.h"

namespace gpurun::interposer {

// As the load calls take them. The driver writes to `values`, and to the logs that they name.
struct JitArguments {
  unsigned count = 0;
  const CUjit_option* names = nullptr;
  void** values = nullptr;
};

struct LoadRequest {
  Id code = 0;
  wire::CodeKind kind{};
  Id context = 0;
  Bytes image;
  JitArguments jit;
};

// Offers the image's hash, and uploads the image only if the server lacks it. A fatbin first loses
// the entries that the devices cannot use. Waits. Only one thread at a time may load.
CUresult LoadOnServer(Connection& connection, wire::ProcessStats& stats,
                      std::span<const Device> devices, const LoadRequest& request);

}  // namespace gpurun::interposer
