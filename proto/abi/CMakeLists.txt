# For code that includes proto/abi/cuda_api.h. With these definitions it does not matter whether
# that or cuda.h comes first.
add_library(gpurun_cuda_api INTERFACE)
target_link_libraries(gpurun_cuda_api INTERFACE cuda_headers)
target_compile_definitions(
  gpurun_cuda_api INTERFACE __CUDA_API_VERSION_INTERNAL=1 __CUDA_API_VERSION_INTERNAL_ODR=1
                            __CUDA_API_PUSH_VISIBILITY_DEFAULT=1)

add_custom_command(
  OUTPUT fallbacks.cc tables.cc link_stub.c
  COMMAND Python3::Interpreter -B -m proto.abi.generate --include-dir ${GPURUN_CUDA_ROOT}/include
          --compiler ${CMAKE_CXX_COMPILER} --output-dir ${CMAKE_CURRENT_BINARY_DIR}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS generate.py cuda_headers.py ${GPURUN_CUDA_ROOT}/include/cuda.h
  COMMENT "Generating the driver API's tables")
add_custom_target(gpurun_abi_sources DEPENDS fallbacks.cc tables.cc link_stub.c)

add_library(
  gpurun_abi OBJECT
  error_text.cc
  proc_address.cc
  unsupported.cc
  export_tables/context_storage.cc
  export_tables/export_tables.cc
  export_tables/handshake.cc
  export_tables/md2.cc
  ${CMAKE_CURRENT_BINARY_DIR}/fallbacks.cc
  ${CMAKE_CURRENT_BINARY_DIR}/tables.cc)
add_dependencies(gpurun_abi gpurun_abi_sources)
target_link_libraries(gpurun_abi PUBLIC gpurun_cuda_api gpurun_base)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/fallbacks.cc
                            PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)

# What ordinary CUDA programs link. They then need libcuda.so.1 and take whichever the loader
# finds, provided that they set SKIP_BUILD_RPATH.
add_library(cuda_link_stub SHARED ${CMAKE_CURRENT_BINARY_DIR}/link_stub.c)
add_dependencies(cuda_link_stub gpurun_abi_sources)
target_link_libraries(cuda_link_stub INTERFACE cuda_headers)
set_target_properties(cuda_link_stub PROPERTIES NO_SONAME ON)
target_link_options(cuda_link_stub PRIVATE -Wl,-soname,libcuda.so.1)

# gpurun_driver_library(TARGET OUTPUT_DIR SOURCES...): a libcuda.so.1 that exports CUDA's names and
# nothing else, and carries its own C++ runtime. SOURCES define the functions of hooks.h and any
# cuXxx symbols. A symbol that they leave out
#   - calls its legacy form with CU_STREAM_PER_THREAD, if it is a _ptsz form that takes a stream;
#   - else calls its next version with the same parameters, if there is one;
#   - else returns CUDA_ERROR_NOT_SUPPORTED and names itself once on stderr.
# These fallbacks are weak symbols, which a member of a static library does not displace: define
# cuXxx in SOURCES or in an object library.
function(gpurun_driver_library target output_dir)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE gpurun_abi)
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${output_dir}
                         LINK_DEPENDS ${exports})
  target_link_options(
    ${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${exports},-Bsymbolic,--exclude-libs,ALL,--no-undefined,-z,nodelete)
endfunction()
