#pragma once

// Lets a hidden breakpoint see the calls that extensions make to some of Python's functions, and
// not the interpreter's own, which can be thousands of times as many.
//
// Each function gets a *detour*: a jump to it, in a library's padding. The extensions' slots for
// the function, in their GOTs, then point at the detour. A detour needs no debugger, and stays.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "control/host.h"

namespace pyext::control {

class ImportDetours {
 public:
  explicit ImportDetours(std::vector<std::string_view> symbols) : symbols_(std::move(symbols)) {}

  // Changes the slots of the libraries that are new. Throws an Error if there is no room.
  void update(Host& host);
  // Points the slots at Python's functions again.
  void remove(Host& host);

  void add_addresses(std::vector<Address>& out) const;
  // If the selected thread stands in a detour, this moves it on to the function, where its stack
  // can be read, and returns that function's name.
  std::optional<std::string_view> pass(Address pc, Host& host) const;

 private:
  struct Detour {
    std::string_view symbol;
    Address function;
    Address code;
  };
  struct Slot {
    Address address;
    size_t detour = 0;
    bool is_changed = false;
  };
  using LibraryKey = std::pair<Address, std::string>;

  void place(Host& host);
  std::vector<Slot> slots_of(Library& library) const;
  void change(Slot& slot, const Library& library, Host& host) const;

  std::vector<std::string_view> symbols_;
  std::vector<Detour> detours_;
  std::map<LibraryKey, std::vector<Slot>> slots_;
};

}  // namespace pyext::control
