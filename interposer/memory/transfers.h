// Copies and fills, with the waiting that cuda.h describes under "API synchronization behavior".
#pragma once

#include "interposer/core/client.h"

namespace gpurun::interposer {

// Whether the program called the form without "Async".
enum class Blocking : bool { kNo, kYes };

// Between any two of device, pinned and pageable memory, told apart by address.
CUresult Copy(Client& client, Stream& stream, uint64_t to, uint64_t from, uint64_t size,
              Blocking blocking);

CUresult Fill(Client& client, Stream& stream, const wire::Fill& fill, Blocking blocking);

}  // namespace gpurun::interposer
