# Copies the plugins' scripts, the packs' data and torch's layout probe to share/pyext.

set(pyext_scripts "")
file(GLOB pack_folders RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core/packs/*")
foreach(folder gdb lldb core/frontends/bindings core/control ${pack_folders})
  set(folder "${PROJECT_SOURCE_DIR}/${folder}")
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.py" "${folder}/*.gdb"
       "${folder}/*.json")
  foreach(script IN LISTS scripts)
    set(copy "${PROJECT_BINARY_DIR}/share/pyext/${script}")
    add_custom_command(OUTPUT "${copy}" DEPENDS "${folder}/${script}" VERBATIM
                       COMMAND "${CMAKE_COMMAND}" -E copy "${folder}/${script}" "${copy}")
    list(APPEND pyext_scripts "${copy}")
    cmake_path(GET script PARENT_PATH package)
    install(FILES "${folder}/${script}" DESTINATION "${pyext_root}/share/pyext/${package}")
  endforeach()
endforeach()
foreach(probe torch_probe.cpp torch_distributed_probe.cpp)
  configure_file("tools/layouts/${probe}" "share/pyext/${probe}" COPYONLY)
  install(FILES "tools/layouts/${probe}" DESTINATION "${pyext_root}/share/pyext")
endforeach()
add_custom_target(pyext_plugins ALL DEPENDS ${pyext_scripts})

foreach(completion bash-completion/completions/pyext zsh/site-functions/_pyext)
  cmake_path(GET completion PARENT_PATH folder)
  cmake_path(GET completion FILENAME name)
  configure_file("core/frontends/cli/completion/${name}" "share/${completion}" COPYONLY)
  install(FILES "core/frontends/cli/completion/${name}" DESTINATION "${pyext_root}/share/${folder}")
endforeach()
