#pragma once

#include <optional>
#include <string>

#include "inspect/symbols/process.h"
#include "platform/runtime/rtti.h"

// C++ exceptions, by the Itanium ABI.
namespace pyext::diagnose {

struct Exception {
  DynamicType type;
  std::string what;  // empty if it cannot be had without running code

  // "std::runtime_error: no more data".
  std::string text() const;
};

// From the first two arguments of __cxa_throw. Throws ReadError.
Exception read_exception(Process& process, Address object, Address type_info);

// The one that a thread is handling, as it does in std::terminate. `runtime` is the library that
// holds the C++ runtime.
std::optional<Exception> current_exception(Process& process, Library& runtime,
                                           const Registers& registers);

}  // namespace pyext::diagnose
