# Packs the extension for VS Code into share/pyext.

set(vsix "${PROJECT_BINARY_DIR}/share/pyext/pyext.vsix")
file(GLOB vsix_sources CONFIGURE_DEPENDS vscode/*.* vscode/src/* vscode/package/*)
add_custom_command(OUTPUT "${vsix}" DEPENDS ${vsix_sources} LICENSE pyproject.toml VERBATIM
                   COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${vsix}"
                           -P "${PROJECT_SOURCE_DIR}/vscode/package/pack.cmake")
add_custom_target(pyext_vsix ALL DEPENDS "${vsix}")
install(FILES "${vsix}" DESTINATION "${pyext_root}/share/pyext")
