#pragma once

#include <map>
#include <set>
#include <vector>

namespace pyext::diagnose {

using Edges = std::map<int, std::vector<int>>;

// Adds all that `start` leads to to `seen`. Returns those that were new, each after all that it led
// to.
std::vector<int> explore(const Edges& edges, int start, std::set<int>& seen);

// The strongly connected components, each in rising order.
std::vector<std::vector<int>> connected_parts(const Edges& edges);

// Who waits for whom. A node is a thread id. A wait ends if any one of its releasers runs, and a
// thread that was not added can run.
class WaitGraph {
 public:
  // A releaser that stands for all threads of a process. It keeps the graph small.
  static int any_thread_of(int pid) { return -pid; }

  void add_wait(int tid, std::vector<int> releasers) { releasers_[tid] = std::move(releasers); }
  void add_wait_for_processes(int tid, std::vector<int> pids) {
    for (int& each : pids) each = any_thread_of(each);
    add_wait(tid, std::move(pids));
  }
  void add_process(int pid, std::vector<int> tids) {
    add_wait(any_thread_of(pid), std::move(tids));
  }

  // Each set of threads that wait only for each other, or one thread that has no releaser. Threads
  // that merely wait for such a set are not in it. The ids are in rising order.
  std::vector<std::vector<int>> knots() const;

 private:
  Edges releasers_;
};

}  // namespace pyext::diagnose
