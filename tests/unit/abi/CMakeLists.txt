gpurun_driver_library(small_driver ${CMAKE_CURRENT_BINARY_DIR}/small_driver small_driver.cc)

# The library hides the handshake's parts, so the test compiles them too.
set(export_tables ${PROJECT_SOURCE_DIR}/proto/abi/export_tables)
gpurun_unit_test(
  abi_test
  SOURCES export_tables_test.cc exports_test.cc handshake_test.cc ${export_tables}/handshake.cc
          ${export_tables}/md2.cc
  LIBRARIES small_driver gpurun_cuda_api)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(abi_test PRIVATE LINKER:--disable-new-dtags)

# Full toolkits have a stub of NVIDIA's library.
set(nvidia_stub ${GPURUN_CUDA_ROOT}/lib64/stubs/libcuda.so)
if(EXISTS ${nvidia_stub})
  add_test(NAME abi_exports_test
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:small_driver>
                   -DREFERENCE=${nvidia_stub} -P ${CMAKE_CURRENT_SOURCE_DIR}/compare_exports.cmake)
endif()
