// The process's one client: when it comes to be, and what a fork does to it.
#pragma once

#include "proto/abi/cuda_api.h"

namespace gpurun::interposer {

class Client;

// Connects at the first call. A failure is said once on stderr, and returned ever after.
CUresult Connect(Client** client);

// Connects, and opens the rest of the API. As with NVIDIA's driver, a child forked after this
// cannot use CUDA; one forked before it gets a worker of its own.
CUresult Initialise();

// Null until Initialise has succeeded.
Client* InitialisedClient();

}  // namespace gpurun::interposer
