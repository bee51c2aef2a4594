# The trace readers, which share nothing with the compiler.

find_package(simdjson 3 REQUIRED)
# Static libraries keep the wheel's needs small. Debian has none of simdjson, so the wheel carries the shared one.
foreach(name sqlite3 z csv iberty)
  find_library(AXFUSE_${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  list(APPEND trace_libraries ${AXFUSE_${name}_LIBRARY})
endforeach()

file(GLOB_RECURSE trace_sources CONFIGURE_DEPENDS src/trace/*.cpp)
add_library(axfuse_trace STATIC ${trace_sources})
target_link_libraries(axfuse_trace PUBLIC axfuse_headers
                      PRIVATE simdjson::simdjson ${trace_libraries} Threads::Threads ${CMAKE_DL_LIBS})
# libstdc++ 12's own `stable_sort` calls a function that it has deprecated.
target_compile_options(axfuse_trace PRIVATE -Wno-deprecated-declarations)
set_target_properties(axfuse_trace PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)

if(AXFUSE_PYTHON)
  nanobind_add_module(_trace NB_SUPPRESS_WARNINGS src/bindings/trace/module.cpp)
  target_link_libraries(_trace PRIVATE axfuse_trace)
  # Python has an SQLite and a zlib of its own.
  target_link_options(_trace PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  install(TARGETS _trace LIBRARY DESTINATION axfuse)
  get_target_property(simdjson_kind simdjson::simdjson TYPE)
  if(simdjson_kind STREQUAL SHARED_LIBRARY)
    install(FILES $<TARGET_FILE:simdjson::simdjson> DESTINATION axfuse/libs
            RENAME $<TARGET_SONAME_FILE_NAME:simdjson::simdjson>)
    set_target_properties(_trace PROPERTIES INSTALL_RPATH $ORIGIN/libs)
  endif()
endif()

if(AXFUSE_TESTS)
  add_executable(axfuse_trace_tests tests/cpp/trace/trace_test.cpp)
  target_link_libraries(axfuse_trace_tests PRIVATE axfuse_trace GTest::gtest_main)
  add_test(NAME axfuse_trace_tests COMMAND axfuse_trace_tests)

  add_executable(trace_fuzzer EXCLUDE_FROM_ALL tests/fuzz/trace_fuzzer.cpp)
  target_link_libraries(trace_fuzzer PRIVATE axfuse_trace)
  target_link_options(trace_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
