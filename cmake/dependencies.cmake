# Finds every dependency, and then names all the missing ones at once.

set(pyext_missing "")

macro(pyext_need_package name debian_package)
  find_package(${name} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND pyext_missing ${debian_package})
  endif()
endmacro()

function(pyext_need_library name header debian_package)
  find_library(PYEXT_${name}_LIBRARY ${name})
  find_path(PYEXT_${name}_INCLUDE ${header})
  if(PYEXT_${name}_LIBRARY AND PYEXT_${name}_INCLUDE)
    add_library(system::${name} UNKNOWN IMPORTED)
    set_target_properties(system::${name} PROPERTIES
      IMPORTED_LOCATION "${PYEXT_${name}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${PYEXT_${name}_INCLUDE}")
  else()
    set(pyext_missing ${pyext_missing} ${debian_package} PARENT_SCOPE)
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)  # part of glibc, but a library of its own under conda
pyext_need_package(fmt libfmt-dev)
pyext_need_package(nlohmann_json nlohmann-json3-dev)
pyext_need_package(CLI11 libcli11-dev)
pyext_need_library(dw elfutils/libdw.h libdw-dev)
pyext_need_library(elf gelf.h libelf-dev)
pyext_need_library(z zlib.h zlib1g-dev)
pyext_need_library(deflate libdeflate.h libdeflate-dev)
pyext_need_library(zstd zstd.h libzstd-dev)
pyext_need_library(lz4 lz4.h liblz4-dev)
pyext_need_library(lzma lzma.h liblzma-dev)
pyext_need_library(archive archive.h libarchive-dev)
pyext_need_library(png png.h libpng-dev)
pyext_need_library(utf8proc utf8proc.h libutf8proc-dev)
pyext_need_library(capstone capstone/capstone.h libcapstone-dev)
if(PYEXT_TESTS)
  pyext_need_package(GTest libgtest-dev)
endif()

# Only its demangler. conda-forge has this library in the compiler's own folder, without headers.
find_library(PYEXT_iberty_LIBRARY iberty HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
if(NOT PYEXT_iberty_LIBRARY)
  list(APPEND pyext_missing libiberty-dev)
endif()

# Only its headers: pybind11's CMake package would tie the build to a single Python.
find_path(PYEXT_PYBIND11_INCLUDE pybind11/pybind11.h)
if(NOT PYEXT_PYBIND11_INCLUDE)
  list(APPEND pyext_missing pybind11-dev)
endif()

if(pyext_missing)
  list(JOIN pyext_missing " " pyext_missing)
  message(FATAL_ERROR "Libraries are missing. In a checkout, ./dev build installs them. On Debian:\n"
                      "  sudo apt-get install ${pyext_missing}")
endif()

set(pyext_libraries system::dw system::elf system::z system::zstd system::lz4 system::lzma system::png
    system::deflate system::utf8proc "${PYEXT_iberty_LIBRARY}"
    nlohmann_json::nlohmann_json CLI11::CLI11 Iconv::Iconv Threads::Threads ${CMAKE_DL_LIBS})
