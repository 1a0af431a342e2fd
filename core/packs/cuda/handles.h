#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "packs/cuda/launch.h"

namespace pyext::cuda {

// Which kernels a handle stands for.
struct Kernels {
  // Demangled. There are several for a graph, and for a kernel that is only known to be one of its
  // module's. There are none if nothing is known.
  std::set<std::string> names;
  Address stub;  // on the host; null if there is none
};

// Learns what the handles of kernels and graphs mean, from the calls that give them out. pyext
// cannot ask the driver, as it calls nothing in the target.
class Handles {
 public:
  // For a thread at the first instruction of a function that is no launcher. Throws an Error if its
  // arguments cannot be read.
  void on_call(Role role, int tid, const Registers& registers, Process& process);
  // The return addresses of the calls whose results are awaited.
  void add_returns(std::vector<Address>& out) const;
  bool awaits_return(Address pc) const { return pending_.contains(pc); }
  void on_return(Address pc, int tid, Process& process);
  void forget_calls();

  // Also adds the kernel to a graph that is being captured.
  void on_launch(const Launch& launch, int tid, Process& process);

  bool has_met(Address handle) const { return kernels_.contains(handle); }
  Kernels& kernels_of(Address handle, Process& process);

 private:
  struct Call {
    int tid = 0;
    Role role = Role::kNone;
    Address result;  // where the function will put it
    Kernels kernels;
    Address named;     // the handle whose name is the result
    size_t count = 1;  // of the handles in the result
  };
  struct Capture {
    int tid = 0;
    Kernels kernels;
  };

  void finish(const Call& call, Memory& memory);

  std::multimap<Address, Call> pending_;  // by where they return to
  std::map<Address, Kernels> kernels_;    // of stubs, kernels, modules and graphs
  std::map<Address, Capture> captures_;   // by stream
};

}  // namespace pyext::cuda
