# Packs the extension: cmake -DOUTPUT=/path/to/pyext.vsix -P pack.cmake
# A .vsix is a zip of the folder extension/ and two XML files, so this needs neither npm nor vsce.
cmake_minimum_required(VERSION 3.22)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source)
set(stage "${OUTPUT}.parts")
file(REMOVE_RECURSE "${stage}")
file(COPY "${source}/src" "${source}/README.md" DESTINATION "${stage}/extension")
file(COPY_FILE "${source}/../LICENSE" "${stage}/extension/LICENSE.txt")
file(COPY_FILE "${source}/package/content_types.xml" "${stage}/[Content_Types].xml")

# The extension takes pyext's version.
file(STRINGS "${source}/../pyproject.toml" version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
file(READ "${source}/package.json" package)
string(REPLACE "\"version\": \"0.0.0\"" "\"version\": \"${version}\"" package "${package}")
file(WRITE "${stage}/extension/package.json" "${package}")

foreach(key name publisher displayName description)
  string(JSON ${key} GET "${package}" ${key})
endforeach()
string(JSON engine GET "${package}" engines vscode)
configure_file("${source}/package/extension.vsixmanifest.in" "${stage}/extension.vsixmanifest" @ONLY)

file(GLOB_RECURSE files RELATIVE "${stage}" "${stage}/extension/*")
execute_process(COMMAND "${CMAKE_COMMAND}" -E tar cf "${OUTPUT}" --format=zip
                        extension.vsixmanifest "[Content_Types].xml" ${files}
                WORKING_DIRECTORY "${stage}" COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE "${stage}")
