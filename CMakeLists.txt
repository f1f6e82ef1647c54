cmake_minimum_required(VERSION 3.22)
project(gpurun VERSION 0.1.0 LANGUAGES C CXX)

include(CTest)
include(packaging/cmake/Settings.cmake)
include(packaging/cmake/Dependencies.cmake)
include(packaging/cmake/Layers.cmake)

add_subdirectory(proto)
add_subdirectory(interposer)
add_subdirectory(server)
add_subdirectory(client_cli)
if(BUILD_TESTING)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
add_subdirectory(packaging)

gpurun_check_layers()
