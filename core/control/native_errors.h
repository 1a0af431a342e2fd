#pragma once

// Records the native frames in which an extension sets a Python exception, for break-on-raise.
//
// Those frames have returned when the agent sees the exception. The debugger cannot stop in them
// instead, as it does not know then whether the extension will clear the error, or what its message
// will be. So it keeps each thread's last such stack, and shows it if it fits the exception. If the
// extension is translating a C++ exception, the stack of the `throw` counts.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/function_traps.h"
#include "control/import_detours.h"

namespace pyext::control {

class NativeErrors {
 public:
  // An exception, as the agent knows it.
  struct Origin {
    Address code;  // of the innermost Python frame in its traceback
    int64_t instruction = 0;
    std::vector<Address> types;  // its class and all bases
    std::string text;
  };

  NativeErrors();

  // Starts, stops, or takes in new libraries.
  void update(bool is_wanted, Host& host);
  // What to tell the user, once, if it could not start.
  std::string take_warning() { return std::exchange(warning_, {}); }
  void add_traps(std::vector<Address>& out) const;
  // For any hidden breakpoint, also one that is not its own.
  void on_trap(Address pc, Host& host);

  // Nothing unless an extension has set this exception.
  std::optional<NativeOrigin> find(int tid, const Origin& origin) const;

 private:
  struct Record {
    NativeOrigin origin;
    Address code;  // of the innermost Python frame
    int64_t instruction = 0;
    std::string thrown;  // the text of the C++ exception, if it was one
    Address throw_function;
    Address type;             // of the Python exception; null if the function takes none
    std::string first_words;  // of its message, if they are known
  };

  static std::optional<Record> record_stack(Host& host);
  void on_throw(Address pc, Host& host);
  void on_set(std::string_view function, Host& host);

  ImportDetours setters_;
  FunctionTraps throws_{{"__cxa_throw"}};
  // An extension calls one of these after the loader has relocated it. Not every release of the
  // loader tells the debugger of that moment.
  std::vector<Address> module_makers_;
  Address stop_iteration_;
  std::map<int, Record> thrown_;
  std::map<int, Record> set_;
  std::string warning_;
  bool is_on_ = false;
  bool has_failed_ = false;
};

}  // namespace pyext::control
