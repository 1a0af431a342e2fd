#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

// The variables of a frame. All throw ReadError if the frame itself cannot be read.
namespace pyext::cpython {

struct Variable {
  std::string name;
  Object value;
  std::string_view scope = "local";  // or "global", or "builtin"
};

struct Variables {
  std::vector<Variable> found;
  uint64_t names_not_read = 0;  // of a module or a class body with very many
};

// Those that have a value, arguments first, with cells opened. Of a module or a class body, only
// the data: no modules, classes, functions or names like __file__.
Variables read_locals(Types& types, const Frame& frame);

// As Python looks a name up.
std::optional<Variable> find_variable(Types& types, const Frame& frame, std::string_view name);

// The first argument, if it is called self; else null.
Object find_self(Types& types, const Frame& frame);

}  // namespace pyext::cpython
