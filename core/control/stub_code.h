#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "platform/memory/address.h"

// What each architecture supplies for the stub of stub.h.
namespace pyext::control {

// The functions that the stub calls, in the order of StubData::functions.
inline constexpr auto kStubFunctions = std::to_array<std::string_view>(
    {"PyErr_Fetch", "PyErr_Restore", "PyImport_AddModule", "Py_BuildValue", "Py_CompileString",
     "PyEval_EvalCode", "Py_DecRef", "Py_AddPendingCall", "PyErr_CheckSignals"});

// The stub's constants in the target. The source follows them.
struct StubData {
  std::array<Address, kStubFunctions.size()> functions;
  Address main_thread;   // where the runtime names the thread that runs signal handlers
  Address eval_breaker;  // to be cleared while no thread counts as the main one; may be null
  std::array<char, 16> builtins_module{"builtins"};
  std::array<char, 16> builtins_key{"__builtins__"};
  std::array<char, 8> dict_format{"{sO}"};
  std::array<char, 8> file_name{};
};

struct StubCode {
  std::string_view bytes;  // to be followed by the address of its StubData; empty if there is none
  uint64_t function = 0;   // offsets of the places that Stub names; the detour is at 0
  uint64_t done = 0;
  uint64_t return_slot = 0;  // how far below the stack pointer it is
};

StubCode stub_code();
// A jump to a function, which keeps its arguments and can stand at any address.
std::string jump_code(Address function);

}  // namespace pyext::control
