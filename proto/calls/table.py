"""Every driver call that gpurun supports. A call that is not here returns NOT_SUPPORTED.

Signatures come from the toolkit's headers. An opcode is never changed or used again.
"""

from proto.calls.model import (
    Creates,
    Destroys,
    In,
    InArray,
    InText,
    Kind,
    Needs,
    Out,
    OutText,
    forward,
    manual,
)

LOCAL, CACHED, ONE_WAY, ROUND_TRIP = Kind.LOCAL, Kind.CACHED, Kind.ONE_WAY, Kind.ROUND_TRIP
INIT = Needs.INIT

# fmt: off
DEVICES = [
    *manual(CACHED, "cuInit", "cuDriverGetVersion", needs=Needs.NOTHING),
    *manual(LOCAL, "cuDeviceGet", "cuDeviceGetCount", "cuDeviceGetAttribute",
            "cuDeviceTotalMem_v2", needs=INIT),
    *forward(0x1000, CACHED, "cuDeviceGetName", needs=INIT, name=OutText("len")),
    *forward(0x1001, CACHED, "cuDeviceGetUuid_v2", needs=INIT, uuid=Out()),
    *forward(0x1002, CACHED, "cuDeviceGetPCIBusId", needs=INIT, pciBusId=OutText("len")),
    *forward(0x1003, CACHED, "cuDeviceGetByPCIBusId", needs=INIT, dev=Out(), pciBusId=InText()),
    *forward(0x1004, CACHED, "cuDeviceCanAccessPeer", needs=INIT, canAccessPeer=Out()),
]

CONTEXTS = [
    *manual(LOCAL, "cuDevicePrimaryCtxGetState", "cuDevicePrimaryCtxSetFlags_v2",
            "cuCtxGetCurrent", "cuCtxSetCurrent", "cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2",
            "cuCtxGetDevice", "cuCtxGetDevice_v2", "cuCtxGetFlags", "cuCtxGetId",
            "cuCtxGetApiVersion", "cuThreadExchangeStreamCaptureMode", needs=INIT),
    *manual(ROUND_TRIP, "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2",
            "cuDevicePrimaryCtxReset_v2", "cuCtxCreate_v2", "cuCtxCreate_v3", "cuCtxCreate_v4",
            "cuCtxDestroy_v2", "cuCtxSynchronize", "cuCtxSynchronize_v2", needs=INIT),
    *manual(LOCAL, "cuCtxGetStreamPriorityRange"),
    *forward(0x1100, ROUND_TRIP, "cuCtxGetLimit", pvalue=Out()),
    *manual(ROUND_TRIP, "cuCtxSetLimit"),
    *forward(0x1102, ROUND_TRIP, "cuCtxGetCacheConfig", pconfig=Out()),
    *forward(0x1103, ROUND_TRIP, "cuCtxSetCacheConfig", client_by_hand=True),
    *forward(0x1104, ROUND_TRIP, "cuCtxEnablePeerAccess"),
    *forward(0x1105, ROUND_TRIP, "cuCtxDisablePeerAccess"),
]

# A stream or an event knows its context, so the calls that take one need none to be current.
STREAMS = [
    *manual(ONE_WAY, "cuStreamCreate", "cuStreamCreateWithPriority"),
    *manual(ONE_WAY, "cuStreamDestroy_v2", "cuLaunchHostFunc", needs=INIT),
    *manual(LOCAL, "cuStreamGetFlags", "cuStreamGetPriority", "cuStreamGetCtx",
            "cuStreamGetCtx_v2", "cuStreamIsCapturing", "cuStreamGetCaptureInfo",
            "cuStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v3", needs=INIT),
    *manual(ROUND_TRIP, "cuStreamSynchronize", "cuStreamQuery", needs=INIT),
    *forward(0x1200, ONE_WAY, "cuStreamWaitEvent", needs=INIT, client_by_hand=True),
]

EVENTS = [
    *forward(0x1300, ONE_WAY, "cuEventCreate", client_by_hand=True, phEvent=Creates()),
    *forward(0x1301, ONE_WAY, "cuEventDestroy_v2", needs=INIT, client_by_hand=True,
             hEvent=Destroys()),
    *forward(0x1302, ONE_WAY, "cuEventRecord", needs=INIT, client_by_hand=True),
    *manual(ONE_WAY, "cuEventRecordWithFlags", needs=INIT),
    *manual(LOCAL, "cuEventQuery", needs=INIT),
    *manual(ROUND_TRIP, "cuEventSynchronize", needs=INIT),
    *forward(0x1303, ROUND_TRIP, "cuEventElapsedTime_v2", needs=INIT, client_by_hand=True,
             pMilliseconds=Out()),
]

MEMORY = [
    *manual(ROUND_TRIP, "cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemGetInfo_v2",
            "cuMemHostAlloc", "cuMemAllocHost_v2"),
    *manual(ROUND_TRIP, "cuMemFree_v2", "cuMemFreeHost", needs=INIT),
    *manual(LOCAL, "cuMemGetAddressRange_v2", "cuMemHostGetDevicePointer_v2",
            "cuMemHostGetFlags"),
    *manual(LOCAL, "cuPointerGetAttribute", "cuPointerGetAttributes", needs=INIT),
]

COPIES = [
    *manual(ROUND_TRIP, "cuMemcpy", "cuMemcpyDtoH_v2"),
    *manual(ONE_WAY, "cuMemcpyHtoD_v2", "cuMemcpyDtoD_v2", "cuMemsetD8_v2", "cuMemsetD16_v2",
            "cuMemsetD32_v2"),
    *manual(ONE_WAY, "cuMemcpyAsync", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2",
            "cuMemcpyDtoDAsync_v2", "cuMemsetD8Async", "cuMemsetD16Async", "cuMemsetD32Async",
            needs=INIT),
]

VIRTUAL_MEMORY = [
    *manual(ROUND_TRIP, "cuMemAddressReserve", "cuMemAddressFree", "cuMemCreate", "cuMemRelease",
            "cuMemMap", "cuMemUnmap", needs=INIT),
    *manual(LOCAL, "cuMemRetainAllocationHandle", needs=INIT),
    *forward(0x1400, ROUND_TRIP, "cuMemSetAccess", needs=INIT, client_by_hand=True,
             desc=InArray("count")),
    *forward(0x1401, CACHED, "cuMemGetAllocationGranularity", needs=INIT, granularity=Out(),
             prop=In(clear="win32HandleMetaData")),
]

POOLS = [
    *forward(0x1500, ROUND_TRIP, "cuMemPoolCreate", needs=INIT, pool=Creates(),
             poolProps=In(clear="win32SecurityAttributes")),
    *forward(0x1501, ROUND_TRIP, "cuMemPoolDestroy", needs=INIT, pool=Destroys()),
    *forward(0x1502, ROUND_TRIP, "cuMemPoolSetAttribute", needs=INIT, client_by_hand=True,
             value=In("uint64_t")),
    *forward(0x1503, ROUND_TRIP, "cuMemPoolGetAttribute", needs=INIT, client_by_hand=True,
             value=Out("uint64_t")),
]

CODE = [
    *manual(LOCAL, "cuModuleGetLoadingMode", "cuLibraryLoadData", needs=INIT),
    *manual(ROUND_TRIP, "cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx",
            "cuModuleLoadFatBinary"),
    *manual(ONE_WAY, "cuModuleUnload", "cuLibraryUnload", needs=INIT),
    *manual(CACHED, "cuLibraryGetKernel", "cuModuleGetFunction", "cuModuleGetGlobal_v2",
            needs=INIT),
    *manual(CACHED, "cuLibraryGetModule", "cuLibraryGetGlobal", "cuKernelGetFunction"),
]

FUNCTIONS = [
    *manual(CACHED, "cuFuncGetAttribute", needs=INIT),
    *manual(LOCAL, "cuFuncGetParamInfo", needs=INIT),
    *forward(0x1600, ONE_WAY, "cuFuncSetAttribute", needs=INIT, client_by_hand=True),
    *forward(0x1601, ONE_WAY, "cuFuncSetCacheConfig", needs=INIT, client_by_hand=True),
    *forward(0x1602, ONE_WAY, "cuKernelSetAttribute", needs=INIT, client_by_hand=True),
    *forward(0x1603, CACHED, "cuKernelGetAttribute", needs=INIT, pi=Out()),
    *forward(0x1604, CACHED, "cuKernelGetParamInfo", needs=INIT, client_by_hand=True,
             paramOffset=Out(), paramSize=Out()),
    *forward(0x1605, CACHED, "cuOccupancyMaxActiveBlocksPerMultiprocessor", numBlocks=Out()),
    *forward(0x1606, CACHED, "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
             numBlocks=Out()),
    *forward(0x1607, CACHED, "cuOccupancyAvailableDynamicSMemPerBlock", dynamicSmemSize=Out()),
    *manual(CACHED, "cuOccupancyMaxActiveClusters"),
    *manual(ONE_WAY, "cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel",
            needs=INIT),
]
# fmt: on

SUBJECTS = {
    "Devices": DEVICES,
    "Contexts": CONTEXTS,
    "Streams": STREAMS,
    "Events": EVENTS,
    "Memory": MEMORY,
    "Copies": COPIES,
    "Virtual memory": VIRTUAL_MEMORY,
    "Memory pools": POOLS,
    "Modules and libraries": CODE,
    "Functions and launches": FUNCTIONS,
}
