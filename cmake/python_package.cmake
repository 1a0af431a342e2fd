# Copies the Python package to share/pyext/python. A wheel has it in site-packages instead.
if(SKBUILD)
  return()
endif()

set(python_folder share/pyext/python)
file(GLOB python_modules CONFIGURE_DEPENDS python/pyext_debug/*.py python/pyext_debug/py.typed)
set(python_copies "")
foreach(module IN LISTS python_modules)
  cmake_path(GET module FILENAME name)
  set(copy "${PROJECT_BINARY_DIR}/${python_folder}/pyext_debug/${name}")
  add_custom_command(OUTPUT "${copy}" DEPENDS "${module}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E copy "${module}" "${copy}")
  list(APPEND python_copies "${copy}")
endforeach()
add_custom_target(pyext_python_package ALL DEPENDS ${python_copies})
install(FILES ${python_modules} DESTINATION "${python_folder}/pyext_debug")

# With this metadata beside the package, pytest finds the plugin as it does after pip.
set(metadata "${PROJECT_BINARY_DIR}/${python_folder}/pyext_debug.dist-info")
file(CONFIGURE OUTPUT "${metadata}/METADATA"
     CONTENT "Metadata-Version: 2.1\nName: pyext-debug\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT "${metadata}/entry_points.txt"
     CONTENT "[pytest11]\npyext_debug.pytest_plugin = pyext_debug.pytest_plugin\n")
install(DIRECTORY "${metadata}" DESTINATION "${python_folder}")
