# Writes a header to `output` with one hash of all `files`.
foreach(path IN LISTS files)
  file(SHA256 ${path} one)
  string(SHA256 all "${all}${one}")
endforeach()
file(WRITE ${output} "#define AXFUSE_SOURCE_HASH \"${all}\"\n")
