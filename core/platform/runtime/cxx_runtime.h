#pragma once

// C++ exceptions in a target's memory.
//
// A C++ runtime puts a private header before each object that is thrown, and marks the header with
// a tag of its own. pyext chooses the runtime by that tag, because one process can hold several. To
// add a runtime, write its CxxRuntime as libstdcxx.h does, and list it in cxx_runtime.cpp.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "platform/arch/architecture.h"
#include "platform/runtime/rtti.h"

namespace pyext {

// The layout of one runtime's __cxa_exception.
struct CxxRuntime {
  uint64_t tag = 0;            // its exception class
  uint64_t dependent_tag = 0;  // of a header that only points to an object that is thrown again
  uint64_t tag_offset = 0;
  uint64_t type_offset = 0;    // of the pointer to the std::type_info
  uint64_t object_offset = 0;  // in a dependent header, of the pointer to the object
  uint64_t header_size = 0;
  std::string_view string_type;  // how the name of its std::string starts
  Address (*string_text)(Memory& memory, Address string) = nullptr;
};

struct ThrownObject {
  Address object;
  Address type_info;
};

// Nothing unless `header` is the address of some runtime's __cxa_exception.
std::optional<ThrownObject> thrown_object(Memory& memory, Address header);

// Where the text of an exception's message is; null if only running code could tell.
// `message_first` names more classes whose first member points to their message. Throws ReadError.
Address exception_message(Memory& memory, const Architecture& architecture, Address object,
                          const DynamicType& type, std::span<const std::string_view> message_first);

}  // namespace pyext
