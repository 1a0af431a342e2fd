#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "apps/run/signals.h"

namespace pyext::run {

// What the watched processes say that they are running, such as a test, and how long that may take.
// The watcher keeps the time, because a process that hangs with the GIL can run no timer.
class Activities {
 public:
  struct Overdue {
    int pid;
    std::string name;
    double seconds;
  };

  // `name` is a noun phrase, such as "the test test_a.py::test_b".
  void begin(int pid, std::string name, std::optional<double> seconds);
  // Returns the name of the activity that the process had.
  std::optional<std::string> end(int pid);
  // That of the process, or else of its nearest ancestor that has one.
  std::optional<std::string> name_for(int pid) const;

  std::optional<Clock::time_point> next_due() const;
  // Each activity is overdue only once.
  std::vector<Overdue> take_overdue();

 private:
  struct Activity {
    std::string name;
    double seconds = 0;
    std::optional<Clock::time_point> deadline;
  };

  std::map<int, Activity> by_pid_;
};

}  // namespace pyext::run
