#pragma once

// Finds, by reading machine code, where a thread will next reach one of the user's lines. The
// stepper puts breakpoints there, so a step takes one run however many instructions it has.

#include <set>
#include <span>
#include <vector>

#include "control/code_map.h"

namespace pyext::control {

enum class Reach : uint8_t { kInto, kOver, kOut };

struct Goals {
  std::set<Address> lines;    // in the frame that is stepped
  std::set<Address> entries;  // in the functions that it calls
  std::set<Address> gates;    // calls and jumps whose target is known only when they run
};

// Whether a step that began at `from` ends at `here`, in the same frame of the machine.
bool is_new_line(const Position& from, const Position& here, Reach reach);

// Adds the ways from `pc` to another line than `from`. That may be `pc` itself.
void search_line(CodeMap& code, Address pc, const Position& from, Reach reach, Goals& goals);

// Adds the user's first lines in these functions, or behind the glue that they are. Code without
// lines is passed over.
void search_calls(CodeMap& code, std::span<const Address> functions, Goals& goals);

// What a function calls itself. This needs no lines.
struct Callees {
  std::vector<const CodeMap::Function*> functions;
  bool has_pointer_call = false;
};
Callees callees_of(CodeMap& code, const CodeMap::Function& function);

}  // namespace pyext::control
