#pragma once

#include <string>
#include <vector>

#include "platform/memory/memory.h"

// The list of libraries that every dynamic loader publishes for debuggers, as <link.h> declares it.
namespace pyext {

struct LinkEntry {
  Address address;   // of the struct link_map
  Address dynamic;   // of the library's dynamic section
  std::string name;  // as it was opened; empty for the program
};

struct LinkMap {
  bool settled = true;  // false while the loader adds or removes libraries
  std::vector<LinkEntry> entries;
  Address notifier;  // the function that the loader calls at each change
};

// `rendezvous` is the address of the loader's struct r_debug. The result has as many entries as can
// be read.
LinkMap read_link_map(Memory& memory, Address rendezvous);

}  // namespace pyext
