cmake_minimum_required(VERSION 3.22)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(pyext VERSION ${version} LANGUAGES CXX)

set(PYEXT_DEBUGGERS "" CACHE STRING "Debuggers to build the binding for, besides those on PATH")
set(PYEXT_PYTHONS "" CACHE STRING "Interpreters to build the binding for, in place of debuggers")
option(PYEXT_TESTS "Build the unit tests, and treat warnings as errors" OFF)
option(PYEXT_FUZZ "Build only the fuzzer, with clang, ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time for one file goes into headers and templates that its neighbours use too, so the
# files of a folder are compiled as one. Private names must therefore differ within a folder.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile the files of each folder as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers)
if(PYEXT_TESTS)
  add_compile_options(-Werror)
endif()

# The build tree has the shape of an install, and either can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/pyext")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../lib/pyext")
if(NOT PYEXT_PYTHONS)  # which is for a wheel that brings its libraries
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# A wheel puts the same tree at the root of its environment.
set(pyext_root .)
if(SKBUILD)
  set(pyext_root "${SKBUILD_DATA_DIR}")
endif()

include(cmake/dependencies.cmake)
if(PYEXT_FUZZ)
  add_compile_options(-w -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS
                      -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_subdirectory(core)
  add_executable(fuzz tests/fuzz/targets.cpp)
  target_compile_options(fuzz PRIVATE -fno-sanitize=fuzzer-no-link)  # Only the core counts as covered.
  target_link_libraries(fuzz PRIVATE pyext_core)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
  return()
endif()
add_subdirectory(core)
include(cmake/bindings.cmake)
include(cmake/plugins.cmake)
include(cmake/compat.cmake)
include(cmake/python_package.cmake)
include(cmake/vscode.cmake)
if(PYEXT_TESTS)
  add_subdirectory(tests/unit)
endif()
