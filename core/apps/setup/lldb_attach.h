#pragma once

// As it attaches, lldb indexes the symbols of every library, only to look for a JIT and for the
// sanitizers' runtimes. That is most of its time. pyext can look for those few names without an
// index, so it does that first, and lets the plugin turn off each search that would find nothing:
//
//   a JIT                        A setting turns the search off, for as long as the process lasts.
//   sanitizers, from lldb 21     They are off during the attach, and then see the later libraries.
//   sanitizers, lldb 17 to 20    lldb looks for each only until it has found one. So the
//                                plugin shows it pyext_decoy.so before the first library, and
//                                removes that again.
//
// If a library that comes later needs a search that is off for good, the plugin says so.

#include <string>

namespace pyext {

struct LldbSearches {
  bool for_jit = false;
  bool for_sanitizers = false;
};

// Those that would find something in the process. All of them if pyext cannot tell, or if lldb
// will not be able to attach.
LldbSearches needed_lldb_searches(int pid);

// What to tell the user of a library that was loaded after the attach. Empty if lldb misses
// nothing.
std::string missed_by_lldb(const std::string& path, LldbSearches skipped);

}  // namespace pyext
