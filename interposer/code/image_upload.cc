#include "interposer/code/image_upload.h"

#include <algorithm>

#include "interposer/core/diagnostics.h"
#include "proto/image/fatbin.h"
#include "proto/image/image.h"
#include "proto/transport/crypto.h"

namespace gpurun::interposer {
namespace {

uint32_t ArchitectureOf(const Device& device) {
  return 10 * device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

// The image as pieces, which point into it and into `trimmed`.
std::vector<Bytes> UsefulParts(Bytes image, std::span<const Device> devices,
                               image::TrimmedFatbin& trimmed) {
  const uint32_t sm = ArchitectureOf(devices.front());
  const bool alike =
      std::ranges::all_of(devices, [&](const Device& each) { return ArchitectureOf(each) == sm; });
  if (!alike || image::FormatOf(image) != image::Format::kFatbin) return {image};
  Result<image::TrimmedFatbin> result = image::Trim(image, sm);
  if (!result) return {image};  // The server will refuse it.
  trimmed = std::move(*result);
  std::vector<Bytes> parts = {trimmed.header};
  parts.insert(parts.end(), trimmed.records.begin(), trimmed.records.end());
  return parts;
}

CUresult EncodeOptions(const JitArguments& jit, std::vector<wire::JitOption>& options) {
  if (jit.count != 0 && (jit.names == nullptr || jit.values == nullptr)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (unsigned i = 0; i < jit.count; ++i) {
    const CUjit_option name = jit.names[i];
    if (wire::IsNumericJitOption(name)) {
      // Programs cast an int to the pointer, or leave an output unset.
      options.push_back({name, static_cast<uint32_t>(AddressOf(jit.values[i]))});
    } else if (name != CU_JIT_INFO_LOG_BUFFER && name != CU_JIT_ERROR_LOG_BUFFER) {
      return Refuse("JIT option " + std::to_string(name));
    }
  }
  return CUDA_SUCCESS;
}

void** FindOption(const JitArguments& jit, uint64_t name) {
  const CUjit_option* found = std::find(jit.names, jit.names + jit.count, name);
  return found == jit.names + jit.count ? nullptr : jit.values + (found - jit.names);
}

void CopyLog(const JitArguments& jit, CUjit_option buffer_name, CUjit_option size_name,
             const std::string& log) {
  void** buffer = FindOption(jit, buffer_name);
  void** size = FindOption(jit, size_name);
  if (buffer == nullptr || size == nullptr || *buffer == nullptr) return;
  const auto capacity = static_cast<uint32_t>(AddressOf(*size));
  auto* text = static_cast<char*>(*buffer);
  if (capacity != 0) text[log.copy(text, capacity - 1)] = 0;
}

void WriteBack(const JitArguments& jit, const wire::LoadCode::Reply& reply) {
  CopyLog(jit, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, reply.info_log);
  CopyLog(jit, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, reply.error_log);
  for (const auto& [name, value] : reply.options) {
    const bool is_output = name == CU_JIT_THREADS_PER_BLOCK || name == CU_JIT_WALL_TIME ||
                           name == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
                           name == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    if (void** slot = FindOption(jit, name); slot != nullptr && is_output) *slot = PointerTo(value);
  }
}

void Upload(Connection& connection, wire::ProcessStats& stats, std::span<const Bytes> parts) {
  ++stats.images_uploaded;
  for (const Bytes part : parts) {
    stats.image_bytes_uploaded += part.size();
    for (const auto [offset, size] : wire::Chunks(part.size())) {
      connection.Post(0, wire::ImagePart{part.subspan(offset, size)});
      connection.SendIfFull();
    }
  }
}

}  // namespace

CUresult LoadOnServer(Connection& connection, wire::ProcessStats& stats,
                      std::span<const Device> devices, const LoadRequest& request) {
  image::TrimmedFatbin trimmed;
  const std::vector<Bytes> parts = UsefulParts(request.image, devices, trimmed);
  wire::LoadCode load{request.code, request.kind, transport::Sha256(parts)};
  GPURUN_TRY(EncodeOptions(request.jit, load.options));

  wire::LoadCode::Reply reply;
  CUresult status = connection.Ask(request.context, load, &reply);
  if (status == CUDA_SUCCESS && reply.missing != 0) {
    Upload(connection, stats, parts);
    status = connection.Ask(request.context, load, &reply);
  }
  WriteBack(request.jit, reply);
  return status;
}

}  // namespace gpurun::interposer
