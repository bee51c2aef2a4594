cmake_minimum_required(VERSION 3.22)
project(axfuse VERSION 0.1.0 LANGUAGES C CXX)

option(AXFUSE_PYTHON "Build the Python extension" OFF)
option(AXFUSE_TESTS "Build the C++ tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The hot loops are generated at run time, so the compiler itself gains nothing from -O3's longer build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -ffunction-sections -fdata-sections)

include(cmake/embed.cmake)
include(cmake/llvm.cmake)
include(cmake/unity.cmake)
find_package(fmt 8 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(api/|bindings/|trace/|target/cpu/|target/object_cache)")
# The only files with loops that the C++ compiler has to vectorise.
set_source_files_properties(src/runtime/router.cpp src/runtime/twister.cpp
                            PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
file(GLOB cpu_sources CONFIGURE_DEPENDS src/target/cpu/*.cpp src/target/object_cache.cpp)

add_library(axfuse_headers INTERFACE)
target_include_directories(axfuse_headers INTERFACE src)
target_include_directories(axfuse_headers SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
target_link_libraries(axfuse_headers INTERFACE fmt::fmt-header-only)

# Only this target can see LLVM's headers.
add_library(axfuse_cpu OBJECT ${cpu_sources})
target_link_libraries(axfuse_cpu PRIVATE axfuse_headers)
target_include_directories(axfuse_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Cached kernels are keyed by the sources that emit them, so no edit can meet a stale one.
file(GLOB emitter_files CONFIGURE_DEPENDS src/ir/* src/fuse/nest.* src/fuse/index.* src/target/cpu/*)
set(source_hash_header ${CMAKE_CURRENT_BINARY_DIR}/generated/source_hash.h)
add_custom_command(OUTPUT ${source_hash_header} DEPENDS ${emitter_files} cmake/source_hash.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-Dfiles=${emitter_files}" -Doutput=${source_hash_header}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/source_hash.cmake)
add_custom_target(axfuse_source_hash DEPENDS ${source_hash_header})
add_dependencies(axfuse_cpu axfuse_source_hash)
target_include_directories(axfuse_cpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_precompile_headers(axfuse_cpu PRIVATE <llvm/IR/IRBuilder.h> <fmt/format.h>)

add_library(axfuse STATIC ${sources} $<TARGET_OBJECTS:axfuse_cpu>)
target_link_libraries(axfuse PUBLIC axfuse_headers PRIVATE ${axfuse_llvm_libraries} Threads::Threads ZLIB::ZLIB
                      nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The source of every accelerator kernel starts with its target's prelude.
axfuse_embed(cuda_prelude.inc src/target/cuda prelude.cuh)
axfuse_embed(ascend_prelude.inc src/target/ascend/prelude tiles.hpp chip.hpp simulator.hpp vector_unit.hpp scalar_unit.hpp)
target_include_directories(axfuse PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_precompile_headers(axfuse PRIVATE <fmt/format.h> <algorithm> <functional> <map> <optional> <set> <variant>)

if(AXFUSE_PYTHON)
  find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
  nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
  target_link_libraries(_native PRIVATE axfuse)
  # Hiding LLVM's symbols lets this copy live beside Triton's.
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  install(TARGETS _native LIBRARY DESTINATION axfuse)
endif()

if(AXFUSE_TESTS OR NOT AXFUSE_PYTHON)
  include(cmake/library.cmake)
endif()

if(AXFUSE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  find_package(Boost CONFIG REQUIRED COMPONENTS context)
  add_library(cuda_emulator MODULE tests/cuda/emulator.cpp)
  target_link_libraries(cuda_emulator PRIVATE Boost::context ${CMAKE_DL_LIBS})
  # Switching fibers is most of the emulation's time, and many times slower under a sanitizer.
  target_compile_options(cuda_emulator PRIVATE -O2 -fno-sanitize=all)
  target_compile_definitions(cuda_emulator PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
                             EMULATOR_BUILTINS="${CMAKE_CURRENT_SOURCE_DIR}/tests/cuda/builtins.h")

  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(axfuse_tests ${test_sources})
  target_link_libraries(axfuse_tests PRIVATE axfuse GTest::gtest_main)
  target_precompile_headers(axfuse_tests PRIVATE <gtest/gtest.h> <fmt/format.h>)
  add_dependencies(axfuse_tests cuda_emulator)
  target_compile_definitions(axfuse_tests PRIVATE CUDA_EMULATOR="$<TARGET_FILE:cuda_emulator>")
  add_test(NAME axfuse_tests COMMAND axfuse_tests)

  # These see the public header alone.
  add_executable(axfuse_library_tests tests/cpp/library/model_test.cpp)
  target_link_libraries(axfuse_library_tests PRIVATE axfuse::axfuse GTest::gmock_main)
  add_test(NAME axfuse_library_tests COMMAND axfuse_library_tests)
  add_executable(run_saved tests/cpp/library/run_saved.cpp)
  target_link_libraries(run_saved PRIVATE axfuse::axfuse)

  add_executable(program_fuzzer EXCLUDE_FROM_ALL tests/fuzz/program_fuzzer.cpp)
  target_link_libraries(program_fuzzer PRIVATE axfuse)
  target_link_options(program_fuzzer PRIVATE -fsanitize=fuzzer)
endif()

foreach(target axfuse axfuse_cpu axfuse_library axfuse_tests _native)
  if(TARGET ${target})
    axfuse_unite_folders(${target})
  endif()
endforeach()

include(cmake/trace.cmake)
