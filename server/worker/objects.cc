#include "server/worker/objects.h"

namespace gpurun::worker {
namespace {

template <typename T, typename Handle>
CUresult FindHandle(Table<T>& table, Id id, Handle* handle) {
  T* object = nullptr;
  GPURUN_TRY(table.Find(id, &object));
  *handle = object->handle;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult Objects::Find(Id id, CUcontext* handle) { return FindHandle(contexts, id, handle); }
CUresult Objects::Find(Id id, CUstream* handle) { return FindHandle(streams, id, handle); }
CUresult Objects::Find(Id id, CUevent* handle) { return FindHandle(events, id, handle); }
CUresult Objects::Find(Id id, CUmemoryPool* handle) { return FindHandle(pools, id, handle); }
CUresult Objects::Find(Id id, CUlibrary* handle) { return FindHandle(libraries, id, handle); }
CUresult Objects::Find(Id id, CUkernel* handle) { return FindHandle(kernels, id, handle); }
CUresult Objects::Find(Id id, CUmodule* handle) { return FindHandle(modules, id, handle); }
CUresult Objects::Find(Id id, CUfunction* handle) { return FindHandle(functions, id, handle); }

}  // namespace gpurun::worker
