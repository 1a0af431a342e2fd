#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/symbols/process.h"

// What the dynamic loader publishes for debuggers.
namespace pyext {

struct LinkEntry {
  Address address;   // of the struct link_map
  Address dynamic;   // of the library's dynamic section
  std::string name;  // as it was opened; empty for the program
};

struct LinkMap {
  bool settled = true;  // false while the loader adds or removes libraries
  std::vector<LinkEntry> entries;
};

// Empty for a static program, and before the loader has run.
LinkMap read_link_map(Process& process);

// glibc describes its own structures: this is the offset that a symbol such as
// _thread_db_pthread_tid gives.
std::optional<uint64_t> described_offset(Process& process, std::string_view symbol);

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
  Memory& memory_;
  uint64_t module_id_ = 0;
  uint64_t size_ = 0;
};

}  // namespace pyext
