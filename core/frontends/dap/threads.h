#pragma once

#include <map>
#include <mutex>
#include <string>

#include "frontends/dap/services.h"

namespace pyext::dap {

// The threads that the editor knows of. Those of workers stand in the same list, and a thread's id
// is the kernel's.
class Threads {
 public:
  explicit Threads(Services& services) : services_(services) {}

  void set_first_process(int pid);
  int first_process() const { return first_pid_; }

  // The program must stand still for these two. Names are read anew for all threads if
  // `renews_names`, which takes longer, and else only in a process that has a new thread.
  void refresh(bool renews_names);
  // Throws an Error if there is no such thread.
  int process_of(int tid);

  // These send the editor an event. `number` is the debugger's for the process.
  void on_worker_started(int number, int pid);
  // Returns its pid; 0 if that was no worker.
  int on_worker_ended(int number);

  // The body of a response, from the last refresh(). Any thread may call it.
  Json list() const;

 private:
  struct Known {
    int pid = 0;
    std::string name;
  };

  std::map<int, std::string> read_names(int tid);

  Services& services_;
  int first_pid_ = 0;
  bool has_had_worker_ = false;
  mutable std::mutex mutex_;
  std::map<int, Known> known_;
  std::map<int, int> workers_;  // their pids
};

}  // namespace pyext::dap
