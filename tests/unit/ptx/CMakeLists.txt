set(COMPILED_PTX)
foreach(level O3 G)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/compiled_${level}.ptx)
  add_custom_command(
    OUTPUT ${ptx}
    COMMAND ${GPURUN_NVCC} -ptx -arch=compute_90 -${level} -I${PROJECT_SOURCE_DIR} -o ${ptx}
            ${CMAKE_CURRENT_SOURCE_DIR}/compiled.cu
    DEPENDS compiled.cu compiled.h)
  list(APPEND COMPILED_PTX ${ptx})
endforeach()

gpurun_unit_test(
  ptx_test
  SOURCES arithmetic_test.cc compiled_test.cc control_test.cc fault_test.cc matrix_test.cc
          memory_test.cc module_test.cc small_float_test.cc test_device.cc warp_test.cc
          ${COMPILED_PTX}
  LIBRARIES softgpu_ptx cuda_headers)
target_compile_definitions(ptx_test PRIVATE COMPILED_PTX_DIR="${CMAKE_CURRENT_BINARY_DIR}")

# The same tests over the handlers that processors without AVX2 get.
add_test(NAME ptx_baseline_test COMMAND ptx_test)
set_tests_properties(ptx_baseline_test PROPERTIES TIMEOUT 300 ENVIRONMENT SOFTGPU_NO_AVX2=1)
