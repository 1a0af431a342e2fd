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
//
// A library has arrived once the list is settled, and the debugger has had its chance to see the
// library there. Releases of glibc differ in which of the two comes first, so no order is assumed.
class Arrivals {
 public:
  // Those that have come since the last call. They are valid for this stop. `debugger_looked` says
  // whether the debugger has just read the list too.
  std::vector<Arrival> update(Process& process, bool debugger_looked = true);
  // Why the last update() may have missed a library, to follow "as"; empty if it cannot have.
  const std::string& problem() const { return problem_; }
  // Whether any update() has found the list of the last process.
  bool has_followed() const { return has_followed_; }
  // All that are loaded now.
  static std::vector<Arrival> present(Process& process);

  // Makes the next update() give them again.
  void forget(const std::vector<Arrival>& arrivals);
  void process_ended();

  // The paths of all that the last process has had.
  const std::set<std::string>& seen() const { return seen_; }

 private:
  using Entries = std::set<std::pair<Address, std::string>>;

  Entries loaded_;
  Entries known_to_debugger_;
  std::string problem_;
  bool has_followed_ = false;
  std::set<std::string> seen_;
};

// Whether another build now has the name by which the loader opened the library. A debugger that
// reads that file gets wrong addresses.
bool is_replaced(const Arrival& arrival, Process& process);

// By a library's name with or without "lib" and its suffixes, a glob, a path, or the dotted name of
// the Python module that it is.
bool library_matches(const std::string& pattern, const std::string& path);

// "package._module" for an extension module in a package, and else the name without its suffixes.
std::string familiar_name(std::string_view path);

}  // namespace pyext::control
