# Compiler settings and the layout of the build tree, which is also the layout of an installation.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections
                    -fdata-sections)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

# Includes are written from the root. Generated files mirror the source tree in the build tree.
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

set(GPURUN_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(GPURUN_LIB_DIR ${PROJECT_BINARY_DIR}/lib/gpurun)
set(GPURUN_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/libexec/gpurun)
set(GPURUN_SHARE_DIR ${PROJECT_BINARY_DIR}/share/gpurun)

# gpurun_unit_test(NAME SOURCES ... LIBRARIES ...): one GoogleTest program, run by CTest.
function(gpurun_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Optimising test bodies costs more build time than it saves in running them.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()
