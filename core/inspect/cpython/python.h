#pragma once

// This folder decodes CPython from memory alone, with no debug information.
//
// Start with find_python(), which gives a Python: the address of the runtime, and the Layout of
// that release (layout.h). interpreters.h then lists the thread states, frames.h reads each one's
// frames, variables.h their variables, and repr.h turns an object into text.

#include <array>
#include <map>
#include <optional>
#include <string>

#include "inspect/cpython/layout.h"
#include "inspect/cpython/version.h"
#include "inspect/symbols/process.h"

namespace pyext::cpython {

// How an interpreter hashes str and bytes: with SipHash, under a key that it chose at its start.
struct StringHash {
  std::array<uint64_t, 2> key{};
  int rounds_per_word = 0;
  int final_rounds = 0;
  Address key_address;
};

using TypeNames = std::map<Address, std::string>;

// A CPython runtime that pyext can read.
struct Python {
  Memory& memory;
  Layout layout;
  Remote<RuntimeState> runtime;
  std::optional<StringHash> string_hash;  // nothing if pyext cannot reproduce the target's hashes
  TypeNames static_type_names;            // only if the interpreter's file is missing

  template <class Owner, class FieldOfOwner>
  auto read(Remote<Owner> owner, FieldOfOwner field) const {
    return memory.read(owner, field);
  }
};

// What there is of Python in a process. All is empty for a program that has none.
struct Installation {
  Library* library = nullptr;  // the program or libpython that holds the interpreter
  std::optional<Version> version;
  std::optional<Python> python;
  std::string problem;  // why `python` is missing although `library` is not
};

// Reads only what never changes, so the target may be running. Once Python has started, the result
// is kept for later stops.
Installation find_python(Process& process);

// Whether a library is named as if it held an interpreter and nothing else.
bool is_named_python(const Library& library);

}  // namespace pyext::cpython
