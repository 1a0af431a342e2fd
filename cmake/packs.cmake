# Adds the packs of core/packs/registry.cmake to `sources`, with the generated code that lists them.

set(pack_declarations "")
set(pack_calls "")

macro(pyext_pack name)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS "packs/${name}/*.cpp")
  list(LENGTH found count)
  if(count EQUAL 0)
    message(FATAL_ERROR "core/packs/registry.cmake names ${name}, but core/packs/${name} has no .cpp file.")
  elseif(count LESS 3)  # Each has a namespace of its own, so the small ones can share a unit.
    set_source_files_properties(${found} PROPERTIES UNITY_GROUP small_packs)
  else()
    foreach(source IN LISTS found)  # one unit for each folder
      string(REGEX REPLACE "^.*/(packs/.+)/[^/]+$" "\\1" group "${source}")
      string(MAKE_C_IDENTIFIER "${group}" group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endif()
  list(APPEND sources ${found})
  string(APPEND pack_declarations "namespace ${name} { Pack make_pack(); }\n")
  string(APPEND pack_calls "    made.emplace_back(${name}::make_pack()).name = \"${name}\";\n")
endmacro()
include("${CMAKE_CURRENT_SOURCE_DIR}/packs/registry.cmake")

configure_file(packs/registry.cpp.in packs/registry.cpp @ONLY)
list(APPEND sources "${CMAKE_CURRENT_BINARY_DIR}/packs/registry.cpp")
