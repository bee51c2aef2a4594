# The library for C++ programs, which `find_package(axfuse)` finds once it is installed.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
find_package(TBB 2021 REQUIRED)

file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.cpp)
add_library(axfuse_library SHARED ${api_sources})
add_library(axfuse::axfuse ALIAS axfuse_library)
set_target_properties(axfuse_library PROPERTIES OUTPUT_NAME axfuse EXPORT_NAME axfuse VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(axfuse_library PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(axfuse_library PUBLIC cxx_std_17)
target_link_libraries(axfuse_library PRIVATE axfuse TBB::tbb nlohmann_json::nlohmann_json)
target_link_options(axfuse_library PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--gc-sections)

# Beside the Python extension it is installed only when asked for by name, so that a wheel leaves it out.
set(component COMPONENT library)
if(AXFUSE_PYTHON)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
install(TARGETS axfuse_library EXPORT axfuse LIBRARY ${component})
install(DIRECTORY include/ TYPE INCLUDE ${component})
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/axfuse)
install(EXPORT axfuse NAMESPACE axfuse:: FILE axfuseConfig.cmake DESTINATION ${package_folder} ${component})
write_basic_package_version_file(axfuseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/axfuseConfigVersion.cmake DESTINATION ${package_folder} ${component})
