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

// Like read_locals(), but of a module or a class body it leaves out nothing.
Variables read_all_locals(Types& types, const Frame& frame);
// The items of a dict of names, such as a frame's globals.
Variables read_namespace(const Python& python, Object dict);
// Whether its locals are a dict of names, as those of a module or a class body are.
bool has_namespace(const Python& python, const Frame& frame);
// The variables of enclosing functions that a function object uses, in the order of its cells. The
// value of one that is unset is null.
std::vector<Variable> read_closure(Types& types, Object function);

// As Python looks a name up.
std::optional<Variable> find_variable(Types& types, const Frame& frame, std::string_view name);

// The first argument, if it is called self; else null.
Object find_self(Types& types, const Frame& frame);

}  // namespace pyext::cpython
