#pragma once

#include <string>
#include <vector>

#include "inspect/cpython/interpreters.h"
#include "inspect/heap/survey.h"

namespace pyext::heap {

// Where variables are. Of two that have the same value, the earlier one gives it its name.
struct Roots {
  struct Scope {
    Address address;
    Place place;  // without a path
  };

  cpython::Runtime runtime;
  std::vector<Scope> programs;   // the dicts of __main__, and of running code that is no module
  std::vector<Scope> frames;     // the main thread's first, and of each thread the outermost first
  std::vector<Scope> libraries;  // the dicts of all other modules
  std::vector<Address> modules;
  std::vector<Scope> thread_dicts;
};

// What cannot be read is left out, with a note.
Roots find_roots(Values& values, std::vector<std::string>& notes);

}  // namespace pyext::heap
