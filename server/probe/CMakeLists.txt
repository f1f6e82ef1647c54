add_library(gpurun_probe_support STATIC nvml.cc report.cc)
target_link_libraries(gpurun_probe_support PUBLIC gpurun_base
                      PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(gpurun-probe main.cc survey.cc)
target_link_libraries(gpurun-probe PRIVATE gpurun_probe_support cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(gpurun-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GPURUN_LIBEXEC_DIR})
