#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

// Kernel launches, read at the first instruction of the CUDA function that makes one. Only on
// x86-64.
namespace pyext::cuda {

struct Launch {
  Address function;  // the kernel's stub on the host, or a handle
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint64_t shared_bytes = 0;
  Address stream;
};

// A call that is about to give a kernel a handle.
struct Lookup {
  Address result;    // where the handle will be
  std::string name;  // mangled
  Address alias;     // or else the stub or handle that it is the same as
};

// Those that launch, and those that give handles.
std::vector<std::string_view> watched_functions();
bool is_launcher(std::string_view function);

Launch read_launch(Memory& memory, std::string_view launcher, const Registers& registers);
Lookup read_lookup(Memory& memory, std::string_view function, const Registers& registers);

// The mangled name of the kernel that a stub stands for; empty if it is no stub.
std::string kernel_of_stub(Process& process, Address stub);

}  // namespace pyext::cuda
