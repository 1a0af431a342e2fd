# A folder may include only from itself and those before it; tools/checks/layers.py checks that.
# The folders of the packs themselves come just after `packs`.
set(layers
    support
    platform/elf platform/memory platform/arch platform/linux platform/runtime
    inspect/target inspect/symbols inspect/unwind inspect/cpython inspect/stack inspect/tensor
    inspect/builds inspect/values inspect/heap inspect/nans inspect/diagnose inspect/report
    inspect/snapshot
    control
    packs
    apps/rebuild apps/setup apps/doctor apps/save apps/run
    frontends/commands frontends/compat frontends/dap)

set(sources "")
foreach(layer IN LISTS layers ITEMS inspect/diagnose/crashes inspect/diagnose/hangs inspect/diagnose/ranks)
  file(GLOB found CONFIGURE_DEPENDS "${layer}/*.cpp")
  string(REGEX REPLACE "^platform/.*" platform group "${layer}")  # Those folders are small.
  string(MAKE_C_IDENTIFIER "${group}" group)
  set_source_files_properties(${found} PROPERTIES UNITY_GROUP ${group})
  list(APPEND sources ${found})
endforeach()
include(../cmake/packs.cmake)

# A line of the log has the folder of its source file as its topic.
list(TRANSFORM sources REPLACE ".*/([^/]+)/[^/]+$" "\\1" OUTPUT_VARIABLE topics)
list(REMOVE_DUPLICATES topics)
list(JOIN topics " " topics)
set_source_files_properties(support/log.cpp PROPERTIES COMPILE_DEFINITIONS PYEXT_LOG_TOPICS="${topics}")

file(GLOB tables CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" inspect/cpython/layouts/*.inc)
list(TRANSFORM tables REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" tables ${tables})
file(CONFIGURE OUTPUT cpython_layouts.inc CONTENT "${tables}")

# Only a command that packs or unpacks something loads this, and with it libarchive: see support/unpack.h.
add_library(pyext_unpacker MODULE support/unpacker/plugin.cpp support/unpacker/gaps.cpp support/unpacker/packer.cpp)
set_target_properties(pyext_unpacker PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
target_include_directories(pyext_unpacker PRIVATE .)
target_link_libraries(pyext_unpacker PRIVATE system::archive system::z system::zstd fmt::fmt-header-only)

# The same goes for Capstone: see platform/arch/disassembler.h.
add_library(pyext_disassembler MODULE platform/arch/capstone/plugin.cpp)
set_target_properties(pyext_disassembler PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
target_include_directories(pyext_disassembler PRIVATE .)
target_link_libraries(pyext_disassembler PRIVATE system::capstone fmt::fmt-header-only)

if(PYEXT_FUZZ)
  target_compile_options(pyext_unpacker PRIVATE -fno-sanitize=all)
  target_compile_options(pyext_disassembler PRIVATE -fno-sanitize=all)
  list(FILTER sources EXCLUDE REGEX "/core/(apps|frontends)/[a-z]+/[^/]*$")
  add_library(pyext_core STATIC ${sources})
  set_target_properties(pyext_core PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(pyext_core PUBLIC . PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(pyext_core PUBLIC fmt::fmt PRIVATE ${pyext_libraries})
  target_compile_definitions(pyext_core PRIVATE PYEXT_VERSION="${PROJECT_VERSION}")
  add_dependencies(pyext_core pyext_unpacker pyext_disassembler)
  return()
endif()

add_library(pyext_core SHARED ${sources})
set_target_properties(pyext_core PROPERTIES
  UNITY_BUILD_MODE GROUP OUTPUT_NAME pyext LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(pyext_core PUBLIC . PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(pyext_core PUBLIC PYEXT_VERSION="${PROJECT_VERSION}")
target_compile_options(pyext_core PRIVATE -fno-semantic-interposition)
target_link_libraries(pyext_core PUBLIC fmt::fmt PRIVATE ${pyext_libraries})
target_link_options(pyext_core PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-Bsymbolic-functions)

# Only lldb reads this: see apps/setup/lldb_attach.h.
add_library(pyext_decoy MODULE apps/setup/decoy/decoy.cpp)
set_target_properties(pyext_decoy PROPERTIES PREFIX "")

file(GLOB program CONFIGURE_DEPENDS frontends/cli/*.cpp)
add_executable(pyext ${program})
target_link_libraries(pyext PRIVATE pyext_core CLI11::CLI11)
add_dependencies(pyext pyext_unpacker pyext_disassembler pyext_decoy)

install(TARGETS pyext pyext_core pyext_unpacker pyext_disassembler pyext_decoy
        RUNTIME DESTINATION "${pyext_root}/bin" LIBRARY DESTINATION "${pyext_root}/lib/pyext")
