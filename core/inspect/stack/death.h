#pragma once

#include <optional>
#include <string>

namespace pyext {

// An end of a process that is no crash: a signal from outside, or a call of exit(). Only a tracer
// sees one. Its findings say what it means.
struct Death {
  int tid = 0;                // of the thread that exited, or else of the main thread
  int signal = 0;             // 0 for an exit
  std::optional<int> status;  // of an exit
  int sender = 0;             // the pid that sent the signal; 0 if it is not known
  std::string sender_name;
  bool out_of_memory = false;  // the kernel's OOM killer sent the signal
};

}  // namespace pyext
