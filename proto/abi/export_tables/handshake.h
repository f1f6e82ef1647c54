// The answer that NVIDIA's runtime expects from its driver at start-up. The layout and constants
// are those that the ZLUDA project documented.
#pragma once

#include <cstdint>
#include <span>

#include "proto/abi/cuda_api.h"
#include "proto/abi/export_tables/md2.h"

namespace gpurun::abi {

// Both structures are hashed as they lie in memory.
struct HandshakeProcess {
  uint32_t driver_version;
  uint32_t version;  // The runtime's version plus the number of the question: 0, 1 or 2.
  uint32_t process_id;
  uint32_t thread_id;
  uint64_t runtime_table;
  uint64_t handshake_table;
  uint64_t handshake_function;
  uint64_t unix_seconds;
};

struct HandshakeDevice {
  CUuuid uuid;
  int32_t pci_domain;
  int32_t pci_bus;
  int32_t pci_device;
};

Md2Block HandshakeAnswer(const HandshakeProcess& process, std::span<const HandshakeDevice> devices);

}  // namespace gpurun::abi
