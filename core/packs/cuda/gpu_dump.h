#pragma once

#include <optional>
#include <string>

// `pyext run --cuda-core`.
namespace pyext::cuda {

// Makes the driver dump a GPU at a kernel's fault, and the kernel dump the process as that aborts.
// It holds for the processes that this one starts.
void ask_for_cuda_cores();

struct CudaCore {
  std::string path;
  std::string
      command;  // that opens it, with the process's own core if one will be written to a file
};

// Of a process that is dying; nothing if the driver has written none.
std::optional<CudaCore> find_cuda_core(int pid, int signal);

}  // namespace pyext::cuda
