// The tables that generate.py derives from the toolkit's headers.
#pragma once

#include <span>
#include <string_view>

#include "proto/abi/cuda_api.h"

namespace gpurun::abi {

struct EntryPoint {
  std::string_view base_name;
  int since_version;
  bool per_thread;
  void* (*address)();  // A getter, since a cast function pointer is no constant expression.
};

// Sorted by base name, then per-thread flag, then version.
std::span<const EntryPoint> EntryPoints();

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

std::span<const ErrorText> ErrorTexts();

}  // namespace gpurun::abi
