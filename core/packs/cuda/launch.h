#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

// CUDA's functions that launch kernels or give them handles, and the arguments of a launch. Those
// are read at the function's first instruction, and only on x86-64.
namespace pyext::cuda {

using Dimensions = std::array<uint32_t, 3>;

// What a function does. The comments give its first arguments.
enum class Role : uint8_t {
  kNone,
  kLaunch,
  kGraphLaunch,   // executable graph, stream
  kAlias,         // &handle, a stub or another handle
  kLookup,        // &handle, module, name
  kName,          // &name, handle
  kLoadData,      // &module, image
  kLoadFile,      // &module, path
  kEnumerate,     // handles, count, module
  kBeginCapture,  // stream
  kEndCapture,    // stream, &graph
  kInstantiate,   // &executable graph, graph
};

std::vector<std::string_view> watched_functions();
Role role_of(std::string_view function);
// Of a kernel or of a graph.
bool is_launcher(std::string_view function);

struct Launch {
  Address function;  // the kernel's stub on the host, or the handle of a kernel or a graph
  Dimensions grid{};
  Dimensions block{};
  uint64_t shared_bytes = 0;
  Address stream;
  bool is_graph = false;
};

Launch read_launch(Memory& memory, std::string_view launcher, const Registers& registers);

// The mangled name of the kernel that a stub stands for; empty if it is no stub.
std::string kernel_of_stub(Process& process, Address stub);
// The name that the device's code has for it. That differs if the kernel is a template of a lambda.
// This searches all of the library's code.
std::string registered_kernel_of_stub(Process& process, Address stub);

}  // namespace pyext::cuda
