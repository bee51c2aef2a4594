# Writes generated/<name>: the files of a folder, one after the other, as a C++ string literal.
function(axfuse_embed name folder)
  foreach(file IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(READ ${folder}/${file} part)
    string(APPEND text "${part}")
  endforeach()
  file(CONFIGURE OUTPUT generated/${name} CONTENT "R\"source(@text@)source\"" @ONLY)
endfunction()
