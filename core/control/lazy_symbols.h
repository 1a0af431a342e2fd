#pragma once

#include <set>
#include <string>
#include <vector>

#include "control/arrivals.h"
#include "control/host.h"

namespace pyext::control {

// Chooses the libraries whose symbols the debugger reads. Each method returns how many were new.
class LazySymbols {
 public:
  // Those that the debugger itself relies on, and those that may hold one of its breakpoints.
  size_t for_arrivals(const std::vector<Arrival>& arrivals, Host& host);
  // Those that may hold a breakpoint that has been added since.
  size_t for_new_breakpoints(Host& host);
  // Those on the selected thread's stack, or on any.
  size_t for_stacks(Host& host, bool all_threads);
  // The same for a stop that pyext shows itself, as at the end of a step. A large library can wait
  // until a command needs it, unless the thread stands in it and it has variables to show.
  size_t for_own_stop(Host& host);
  // Those that these frames are in.
  size_t for_frames(std::span<const Frame> frames, Host& host);
  // Those that a name of a library, function, variable or file leads to.
  size_t for_name(const std::string& name, Host& host);
  size_t for_all(Host& host);

  void process_ended() { read_.clear(); }

 private:
  size_t read(const std::vector<Library*>& libraries, Host& host);
  size_t read_small_ones(Host& host);
  std::vector<Library*> unread(Host& host) const;

  std::set<std::pair<Address, std::string>> read_;
  bool gave_generated_ = false;
  int last_breakpoint_ = 0;  // up to which all libraries have been looked at
};

}  // namespace pyext::control
