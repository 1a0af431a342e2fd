# A debugger embeds its own Python, and a pybind11 module fits only one. So ask each debugger which
# it has, and build the binding once for each answer.

function(pyext_debuggers_on_path result)
  string(REPLACE ":" ";" folders "$ENV{PATH}")
  set(found "")
  foreach(folder IN LISTS folders)
    file(GLOB programs LIST_DIRECTORIES false
         "${folder}/gdb" "${folder}/cuda-gdb" "${folder}/lldb" "${folder}/lldb-[0-9]*")
    foreach(program IN LISTS programs)
      file(REAL_PATH "${program}" program)
      list(APPEND found "${program}")
    endforeach()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(pyext_add_binding debugger)
  string(CONCAT ask
    "import importlib.machinery as m, sysconfig as s; "
    "print('pyext' + '|'.join(['', m.EXTENSION_SUFFIXES[0], s.get_paths()['include'], '']))")
  cmake_path(GET debugger FILENAME name)
  if(name MATCHES "^python")
    execute_process(COMMAND "${debugger}" -c "${ask}" OUTPUT_VARIABLE answer)
  elseif(name MATCHES "lldb")
    execute_process(COMMAND "${debugger}" --no-lldbinit --batch -o "script ${ask}"
                    INPUT_FILE /dev/null OUTPUT_VARIABLE answer ERROR_QUIET TIMEOUT 60)
  else()
    execute_process(COMMAND "${debugger}" -nx -batch -ex "python ${ask}"
                    INPUT_FILE /dev/null OUTPUT_VARIABLE answer ERROR_QUIET TIMEOUT 60)
  endif()
  if(NOT answer MATCHES "pyext\\|(\\.cpython-([0-9a-z]+)[^|]*)\\|([^|]*)\\|")
    message(WARNING "${debugger} does not run, or has no Python, so it cannot load pyext.")
    return()
  endif()
  set(suffix "${CMAKE_MATCH_1}")
  set(target "pyext_binding_${CMAKE_MATCH_2}")
  set(include "${CMAKE_MATCH_3}")
  if(CMAKE_CROSSCOMPILING)  # Python's public headers are the same on all 64-bit Linux systems.
    string(REPLACE "${CMAKE_HOST_SYSTEM_PROCESSOR}" "${CMAKE_SYSTEM_PROCESSOR}" suffix "${suffix}")
  endif()
  if(NOT TARGET ${target})
    if(NOT EXISTS "${include}/Python.h")
      cmake_path(GET include FILENAME python)
      message(WARNING "${debugger} cannot load pyext: ${include}/Python.h is missing. Install the "
                      "headers of its Python (on Debian, lib${python}-dev) and run cmake again.")
      return()
    endif()
    add_library(${target} MODULE core/frontends/bindings/module.cpp)
    target_include_directories(${target} SYSTEM PRIVATE "${include}" "${PYEXT_PYBIND11_INCLUDE}")
    target_link_libraries(${target} PRIVATE pyext_core)
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/core/frontends/bindings/exports.map")
    # Debian's pyconfig.h includes from /usr/include, where a conda compiler does not look.
    target_compile_options(${target} PRIVATE -Os "-idirafter${include}/..")
    set_target_properties(${target} PROPERTIES
      PREFIX "" OUTPUT_NAME _pyext SUFFIX "${suffix}" CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
    install(TARGETS ${target} LIBRARY DESTINATION "${pyext_root}/lib/pyext")
  endif()
  message(STATUS "${debugger} will load _pyext${suffix}")
endfunction()

# Debuggers that were named once are remembered, so that naming another adds to them.
set(PYEXT_NAMED_DEBUGGERS ${PYEXT_NAMED_DEBUGGERS} ${PYEXT_DEBUGGERS})
list(REMOVE_DUPLICATES PYEXT_NAMED_DEBUGGERS)
set(PYEXT_NAMED_DEBUGGERS "${PYEXT_NAMED_DEBUGGERS}" CACHE INTERNAL "")

pyext_debuggers_on_path(pyext_debuggers)
list(APPEND pyext_debuggers ${PYEXT_NAMED_DEBUGGERS})
list(REMOVE_DUPLICATES pyext_debuggers)
if(PYEXT_PYTHONS)
  set(pyext_debuggers ${PYEXT_PYTHONS})
endif()
if(NOT pyext_debuggers)
  message(WARNING "No gdb, lldb or cuda-gdb is on PATH, so only the pyext program is built.")
endif()
foreach(debugger IN LISTS pyext_debuggers)
  pyext_add_binding("${debugger}")
endforeach()
