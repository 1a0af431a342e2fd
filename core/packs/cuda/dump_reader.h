#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "inspect/target/target.h"
#include "support/file.h"

// Has cuda-gdb read a dump of a GPU. pyext does not know the format, apart from its ELF header.
// This needs neither the plugin nor a GPU, so a cuda-gdb without Python serves too.
namespace pyext::cuda {

// The one in PYEXT_DEBUGGER if that is a cuda-gdb, or else the one on PATH.
std::optional<std::string> find_cuda_gdb();

// It may be packed.
bool is_gpu_dump(const std::string& path);
bool is_packed(const File& dump);

struct DumpContent {
  DeviceFocus focus;  // without frames or an exception if no kernel was running
  std::vector<std::string> other_kernels;  // that were running too
  bool debugger_crashed = false;           // after it had named the exception
};

// Throws an Error that says why the dump could not be read.
DumpContent read_dump(const File& dump, std::chrono::seconds limit);

}  // namespace pyext::cuda
