#pragma once

#include <string>
#include <vector>

#include "control/arrivals.h"
#include "control/host.h"

namespace pyext::control {

struct LoadWatch {
  int number = 0;
  std::string pattern;
  std::vector<std::string> locations;  // with none, it stops
  bool once = false;
  int hits = 0;
  bool matched = false;          // in this run
  std::vector<int> breakpoints;  // that it has set, one for each location
};

// break-on-load.
class LoadWatches {
 public:
  // Sets a breakpoint, and returns its number and a line on how that went.
  using SetBreakpoint = std::function<std::pair<int, std::string>(const std::string& location)>;

  // Returns what to tell the user. `present` are the libraries that are loaded already.
  std::string add(LoadWatch watch, const std::vector<Arrival>& present, Host& host,
                  const SetBreakpoint& set);
  // Throws an Error if there is no such number.
  void remove(int number);
  void clear() { watches_.clear(); }
  const std::vector<LoadWatch>& all() const { return watches_; }

  Action on_arrivals(const std::vector<Arrival>& arrivals, Host& host, const SetBreakpoint& set);
  // Names the patterns that matched none of the libraries that were `seen`. That is all of
  // them only if pyext `has_followed` the loader.
  std::string on_exit(const std::set<std::string>& seen, bool has_followed) const;
  void process_ended();

 private:
  std::vector<LoadWatch> watches_;
  int last_number_ = 0;
};

}  // namespace pyext::control
