// sample.cu as CMakeLists.txt has nvcc compile it.
#pragma once

#include <vector>

#include "proto/base/bytes.h"

extern "C" {
extern const char kCubin80[], kCubin120[], kPtx[], kFatbin[], kLz4Fatbin[], kZstdFatbin[];
extern const size_t kCubin80Size, kCubin120Size, kPtxSize, kFatbinSize, kLz4FatbinSize,
    kZstdFatbinSize;
}

namespace gpurun::image {

inline Bytes Cubin80() { return BytesAt(kCubin80, kCubin80Size); }
inline Bytes Cubin120() { return BytesAt(kCubin120, kCubin120Size); }
inline Bytes Ptx() { return BytesAt(kPtx, kPtxSize + 1); }
inline Bytes Fatbin() { return BytesAt(kFatbin, kFatbinSize); }
inline Bytes Lz4Fatbin() { return BytesAt(kLz4Fatbin, kLz4FatbinSize); }
inline Bytes ZstdFatbin() { return BytesAt(kZstdFatbin, kZstdFatbinSize); }

inline std::vector<std::byte> CopyOf(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace gpurun::image
