// Allocating device memory, address ranges and mirrors.

#include "server/worker/commands/commands.h"

namespace gpurun::worker {

CUresult Execute(Session& session, const wire::Allocate& request, wire::Allocate::Reply& reply) {
  GPURUN_TRY(session.objects.RequireCurrent());
  return session.device_memory.Allocate(*session.objects.current, request.size, &reply.address);
}

CUresult Execute(Session& session, const wire::Free& request) {
  return session.device_memory.Free(request.address);
}

CUresult Execute(Session& session, const wire::GetFreeMemory& /*request*/,
                 wire::GetFreeMemory::Reply& reply) {
  GPURUN_TRY(session.objects.RequireCurrent());
  return session.device_memory.GetFree(*session.objects.current, &reply.bytes);
}

CUresult Execute(Session& session, const wire::ReserveRange& request,
                 wire::ReserveRange::Reply& reply) {
  CUdeviceptr address = 0;
  GPURUN_TRY(session.driver.cuMemAddressReserve(&address, request.size, request.alignment,
                                                request.hint, 0));
  reply.address = address;
  return CUDA_SUCCESS;
}

CUresult Execute(Session& session, const wire::FreeRange& request) {
  return session.driver.cuMemAddressFree(request.address, request.size);
}

CUresult Execute(Session& session, const wire::CreatePhysical& request) {
  return session.device_memory.CreatePhysical(request.physical, request.size, request.properties);
}

CUresult Execute(Session& session, const wire::ReleasePhysical& request) {
  return session.device_memory.ReleasePhysical(request.physical);
}

CUresult Execute(Session& session, const wire::MapPhysical& request) {
  return session.device_memory.Map({request.address, request.size}, request.offset,
                                   request.physical);
}

CUresult Execute(Session& session, const wire::UnmapPhysical& request) {
  return session.device_memory.Unmap(request.address);
}

CUresult Execute(Session& session, const wire::CreateMirror& request) {
  GPURUN_TRY(session.objects.RequireCurrent());
  return session.mirrors.Create({request.address, request.size}, session.objects.current->id);
}

CUresult Execute(Session& session, const wire::DestroyMirror& request) {
  return session.mirrors.Destroy(request.address);
}

}  // namespace gpurun::worker
