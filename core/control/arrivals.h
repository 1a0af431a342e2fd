#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "inspect/symbols/process.h"

namespace pyext::control {

struct Arrival {
  std::string name;  // as the loader opened it
  Library* library = nullptr;
};

// Follows the loader's list of libraries.
class Arrivals {
 public:
  // Those that have come since the last call. They are valid for this stop.
  std::vector<Arrival> update(Process& process);
  // All that are loaded now.
  static std::vector<Arrival> present(Process& process);

  // Makes the next update() give them again.
  void forget(const std::vector<Arrival>& arrivals);
  void process_ended() { loaded_.clear(); }

  // The paths of all that the last process has had.
  const std::set<std::string>& seen() const { return seen_; }

 private:
  std::set<std::pair<Address, std::string>> loaded_;
  std::set<std::string> seen_;
};

// By a library's name with or without "lib" and its suffixes, a glob, a path, or the dotted name of
// the Python module that it is.
bool library_matches(const std::string& pattern, const std::string& path);

// "package._module" for an extension module in a package, and else the name without its suffixes.
std::string familiar_name(std::string_view path);

}  // namespace pyext::control
