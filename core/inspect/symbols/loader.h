#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/symbols/process.h"
#include "platform/runtime/link_map.h"

// What a process's dynamic loader and C library know about it.
namespace pyext {

// Empty for a static program, and before the loader has run.
LinkMap read_link_map(Process& process);

// The process's environment as it is now, with what the program has set itself.
// An entry that cannot be read is left out, and `problem` then says why.
std::map<std::string, std::string> read_environment(Process& process,
                                                    std::string* problem = nullptr);

// A symbol that the C library or its loader exports.
std::optional<Address> find_in_c_runtime(Process& process, std::string_view symbol,
                                         bool local_too = false);

// The thread-local variables of one library.
class ThreadLocals {
 public:
  ThreadLocals(Process& process, Library& library);

  // Empty if the thread has not used them, or they cannot be found.
  AddressRange block(const Registers& registers) const;

 private:
  CRuntime& runtime_;
  Address link_map_;
  uint64_t size_ = 0;
};

}  // namespace pyext
