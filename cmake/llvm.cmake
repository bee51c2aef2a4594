# Finds LLVM 19 or later and sets `axfuse_llvm_libraries` to the static libraries of its JIT for this machine.

# Debian and Ubuntu install each version in a folder of its own, and their default may be older than 19.
file(GLOB llvm_homes /usr/lib/llvm-19 /usr/lib/llvm-[2-9][0-9])
find_package(LLVM CONFIG REQUIRED HINTS ${llvm_homes})
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "axfuse needs LLVM 19 or later and found ${LLVM_PACKAGE_VERSION}. "
                      "Install llvm-19-dev, or set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(axfuse_llvm_libraries orcjit nativecodegen transformutils)

# Distributions link LLVM's support library to Z3, which the JIT never calls and users should not have to install.
get_target_property(llvm_support_links LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER llvm_support_links EXCLUDE REGEX "libz3")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${llvm_support_links}")
