gpurun_unit_test(
  interposer_test SOURCES range_allocator_test.cc settings_test.cc
                          ${PROJECT_SOURCE_DIR}/interposer/memory/range_allocator.cc
  LIBRARIES gpurun_cuda_api)
