#pragma once

#include <map>
#include <string>
#include <vector>

#include "platform/linux/procfs.h"

namespace pyext::diagnose {

// A system call in which a thread sleeps, as /proc shows it.
struct KernelWait {
  enum class Kind : uint8_t {
    kFutex,  // The stacks must say whether it has a time limit, and what it is.
    kChild,
    kRead,   // of a pipe or a socket pair, or a poll of only such
    kWrite,  // to a full one
    kFileLock,
  };

  Kind kind = Kind::kFutex;
  int pid = 0;
  procfs::SystemCall call;
  std::vector<int> releasers;  // the processes that can end it; none for a private futex
  int descriptor = -1;         // -1 for a poll of several
  std::string file;            // as /proc names it
  bool slept_through = false;  // it did not wake while the look was taken
};

// What the threads of some live processes wait for, at one moment. It is read without stopping
// them, and must be read before they are paused: a pause wakes every thread.
struct KernelWaits {
  std::map<int, std::vector<int>> threads;  // of each process
  std::map<int, KernelWait> waits;          // by thread
};

KernelWaits read_kernel_waits(const std::vector<int>& pids);

}  // namespace pyext::diagnose
