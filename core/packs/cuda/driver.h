#pragma once

#include <map>
#include <string>

// NVIDIA's driver, on this machine and in a live process.
namespace pyext::cuda {

using Environment = std::map<std::string, std::string>;

inline constexpr const char* kDumpOnFault = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";

// Empty if the variable is not set.
std::string setting_in(const Environment& environment, const std::string& name);

// Whether a launch returns only once its kernel has ended.
bool launches_block(const Environment& environment);

// Whether a program that pyext starts could find the driver. It does not load the driver.
bool has_driver();
bool is_wsl();

// Whether it has opened a GPU. To load CUDA's libraries, as `import torch` does, opens none.
bool has_gpu_open(int pid);

// What each of a process's descriptors refers to.
std::map<int, std::string> open_files(int pid);

}  // namespace pyext::cuda
