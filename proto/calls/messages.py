"""The messages that are not a driver call passed through. Their handlers are written by hand.

Any command may be sent one-way or as a request. An opcode is never changed or used again, and a
released message keeps its fields: a new need gets a new message and a new protocol version.
"""

from proto.calls.model import Lane, Message

ID, U32, U64, FLAG, BYTES, TEXT = "Id", "uint32_t", "uint64_t", "uint8_t", "Bytes", "std::string"
LAUNCH_ATTRIBUTES = "std::vector<LaunchAttribute>"
JIT_OPTIONS = "std::vector<JitOption>"
PATCHES = "std::vector<Patch>"

# fmt: off
SESSION = [
    Message(0x001, "Start", "Agrees on a region of addresses and initialises the driver.",
            {"region": U64, "steer_driver": FLAG},
            reply={"driver_version": "int32_t", "devices": "std::vector<DeviceInfo>"}),
    Message(0x002, "Ping", "Does nothing. Its answer shows that earlier commands were issued."),
    Message(0x003, "AwaitSideLane", "Holds later commands until so many side messages are handled.",
            {"count": U64}),
    Message(0x010, "OpenContext", "Retains the device's primary context, or creates one.",
            {"context": ID, "legacy_stream": ID, "device": "int32_t", "flags": U32,
             "primary": FLAG},
            reply={"api_version": U32, "least_priority": "int32_t",
                   "greatest_priority": "int32_t"}),
    Message(0x011, "CloseContext", "Ends the context and all that it owns.", {"context": ID}),
    Message(0x012, "SelectContext", "Later commands run in this context.", {"context": ID}),
    Message(0x013, "SetLimit", "Undone if the lease lacks the memory that it takes.",
            {"limit": "CUlimit", "value": U64}),
]

STREAMS = [
    Message(0x020, "CreateStream", "", {"stream": ID, "flags": U32, "priority": "int32_t"}),
    Message(0x021, "DestroyStream", "Its work and fences still finish.", {"stream": ID}),
    Message(0x022, "Fence", "Asks for a Completed notice when the stream gets here.",
            {"stream": ID, "fence": ID}),
    Message(0x023, "QueryStream", "A fence that, on an idle stream, completes before the answer.",
            {"stream": ID, "fence": ID}),
    Message(0x024, "Gate", "Makes the stream send GateReached here, and wait for OpenGate.",
            {"stream": ID, "gate": ID}),
    Message(0x025, "OpenGate", "", {"gate": ID}, lane=Lane.SIDE),
]

DEVICE_MEMORY = [
    Message(0x030, "Allocate", "", {"size": U64}, reply={"address": U64}),
    Message(0x032, "Free", "", {"address": U64}),
    Message(0x033, "GetFreeMemory", "Of the lease, on the context's device.", reply={"bytes": U64}),
    Message(0x034, "ReserveRange", "", {"size": U64, "alignment": U64, "hint": U64},
            reply={"address": U64}),
    Message(0x035, "FreeRange", "", {"address": U64, "size": U64}),
    Message(0x036, "CreatePhysical", "",
            {"physical": ID, "size": U64, "properties": "CUmemAllocationProp"}),
    Message(0x037, "ReleasePhysical", "It must be mapped nowhere.", {"physical": ID}),
    Message(0x038, "MapPhysical", "",
            {"address": U64, "size": U64, "offset": U64, "physical": ID}),
    Message(0x039, "UnmapPhysical", "Removes the one mapping that starts here.", {"address": U64}),
]

HOST_MEMORY = [
    Message(0x040, "CreateMirror", "Pins zeroed memory at these addresses of the window.",
            {"address": U64, "size": U64}),
    Message(0x041, "DestroyMirror", "", {"address": U64}),
    Message(0x042, "WriteMirror", "", {"address": U64, "data": BYTES}, lane=Lane.SIDE),
    Message(0x043, "ShareMirror", "Starts patches: `always`, or only up to a FenceMirror.",
            {"address": U64, "size": U64, "always": FLAG}, lane=Lane.SIDE),
    Message(0x044, "PatchMirror", "What the host wrote.", {"patches": PATCHES}, lane=Lane.SIDE),
    Message(0x045, "FenceMirror", "A fence, up to which changes to the mirror are sent.",
            {"stream": ID, "fence": ID, "address": U64}),
]

COPIES = [
    Message(0x050, "Upload", "Stores `data`, if any, in the mirror; then copies from there.",
            {"stream": ID, "device": U64, "mirror": U64, "size": U64, "data": BYTES}),
    Message(0x051, "Download", "Copies to the mirror. With a fence, Downloaded then brings it.",
            {"stream": ID, "mirror": U64, "device": U64, "size": U64, "fence": ID}),
    Message(0x052, "CopyOnDevice", "", {"stream": ID, "to": U64, "from": U64, "size": U64}),
    Message(0x053, "Fill", "",
            {"stream": ID, "address": U64, "count": U64, "element_bytes": U32, "value": U32}),
]

CODE = [
    Message(0x060, "ImagePart", "The next bytes of an image, for the LoadCode that follows.",
            {"data": BYTES}),
    Message(0x061, "LoadCode", "Loads the uploaded or cached image. Without one, sets `missing`.",
            {"code": ID, "kind": "CodeKind", "digest": "Digest", "options": JIT_OPTIONS},
            reply={"missing": FLAG, "options": JIT_OPTIONS, "info_log": TEXT, "error_log": TEXT}),
    Message(0x062, "UnloadModule", "", {"module": ID}),
    Message(0x063, "UnloadLibrary", "", {"library": ID}),
    Message(0x064, "GetLibraryModule", "In the selected context.", {"module": ID, "library": ID}),
    Message(0x065, "GetKernel", "", {"kernel": ID, "library": ID, "name": TEXT}),
    Message(0x066, "GetFunction", "", {"function": ID, "module": ID, "name": TEXT},
            reply={"attributes": "FunctionAttributes",
                   "parameters": "std::vector<ParameterSlot>"}),
    Message(0x067, "GetFunctionAttributes", "", {"function": ID},
            reply={"attributes": "FunctionAttributes"}),
    Message(0x068, "ListFunctions", "", {"module": ID},
            reply={"names": "std::vector<std::string>"}),
    Message(0x069, "GetGlobal", "", {"module": ID, "name": TEXT},
            reply={"address": U64, "size": U64}),
]

LAUNCHES = [
    Message(0x070, "Launch", "`packed` says that the program gave one buffer, through `extra`.",
            {"stream": ID, "function": ID, "shape": "LaunchShape", "packed": FLAG,
             "attributes": LAUNCH_ATTRIBUTES, "parameters": BYTES}),
    Message(0x071, "GetMaxActiveClusters", "",
            {"function": ID, "shape": "LaunchShape", "attributes": LAUNCH_ATTRIBUTES},
            reply={"clusters": "int32_t"}),
]

NOTICES = [
    Message(0x800, "Answer", "To the request that the header numbers.",
            {"status": "CUresult", "reply": BYTES}, lane=Lane.NOTICE),
    Message(0x801, "Failed", "A one-way command, or work in the context, failed.",
            {"context": ID, "command": "Opcode", "status": "CUresult"}, lane=Lane.NOTICE),
    Message(0x802, "Downloaded", "", {"fence": ID, "data": BYTES}, lane=Lane.NOTICE),
    Message(0x803, "MirrorChanged", "What the device wrote.", {"patches": PATCHES},
            lane=Lane.NOTICE),
    Message(0x804, "Completed", "Follows the data and failures of all work before these fences.",
            {"fences": "std::vector<Id>"}, lane=Lane.NOTICE),
    Message(0x805, "GateReached", "", {"gate": ID}, lane=Lane.NOTICE),
]
# fmt: on

MESSAGES = [
    *SESSION,
    *STREAMS,
    *DEVICE_MEMORY,
    *HOST_MEMORY,
    *COPIES,
    *CODE,
    *LAUNCHES,
    *NOTICES,
]
