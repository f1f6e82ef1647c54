// Context-local storage: where each copy of NVIDIA's runtime in a process keeps its state for a
// context. Any thread may call these at any time; none of them takes a lock.
#pragma once

#include "proto/abi/cuda_api.h"

namespace gpurun::abi {

using StorageDestructor = void (*)(CUcontext context, void* key, void* value);

// The export table's slots. A context of null or -1 means the current one.
CUresult PutInContextStorage(CUcontext context, void* key, void* value,
                             StorageDestructor destructor);
CUresult RemoveFromContextStorage(CUcontext context, void* key);  // Runs no destructor.
CUresult GetFromContextStorage(void** value, CUcontext context, void* key);

// Empties the context's storage and runs the destructors. A library calls this when it resets or
// destroys a context, while the context still works and with no lock held: destructors call CUDA.
void DestroyContextStorage(CUcontext context);

}  // namespace gpurun::abi
