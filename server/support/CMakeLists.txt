add_library(gpurun_server_support STATIC address.cc files.cc process.cc)
target_link_libraries(gpurun_server_support PUBLIC gpurun_transport absl::statusor absl::strings)
