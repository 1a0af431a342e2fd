#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "apps/run/signals.h"

namespace pyext::run {

// Which traced process has started which.
//
// The kernel does not record who sends SIGKILL. Most often a parent does, on purpose. To rule that
// out, this class samples the processor time of each process that has children: one that has not
// run for a while has sent nothing.
class Family {
 public:
  void add_root(int pid) { members_.try_emplace(pid); }
  void add_child(int parent, int child);
  void remove(int pid);

  size_t size() const { return members_.size(); }
  std::vector<int> pids() const;
  // Whether it is traced, or has just ended.
  bool contains(int pid) const;
  // The process that started it, even if that has ended; 0 for a root.
  int parent_of(int pid) const;
  // The parent first, up to one that has ended.
  std::vector<int> ancestors(int pid) const;
  // Whether the parent is alive, and no ancestor has run lately.
  bool ancestors_have_slept(int pid) const;

  std::optional<Clock::time_point> next_due() const { return due_; }
  void run_due();

 private:
  struct Member {
    int parent = 0;
    int children = 0;
    std::array<double, 2> cpu_seconds{-1, -1};  // at the last two samples, the older one first
  };

  std::map<int, Member> members_;
  std::deque<int> ended_;
  std::optional<Clock::time_point> due_;
};

}  // namespace pyext::run
