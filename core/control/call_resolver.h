#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "control/code_search.h"
#include "control/step_rules.h"

namespace pyext::control {

// Turns a Python object that is about to be called into the native functions to stop in. See
// step_rules.h. To name a function that is then not called does no harm.
class CallResolver {
 public:
  // Runs when the thread is at the first instruction of a function. To stop there, it calls
  // stop_at() with the pc.
  using Callback = std::function<void(CallResolver&, const Registers&)>;

  struct Caller {
    const ThreadStack& thread;
    std::vector<cpython::Object> operands;  // of its Python frame; some may be stale
    bool is_users = false;                  // or else it is glue
  };

  CallResolver(Stop& stop, CodeMap& code, Caller caller)
      : stop_(stop), code_(code), caller_(std::move(caller)) {}

  // `operation` is "call", the names of special methods, or "get NAME" or "set NAME".
  void resolve(cpython::Object value, std::string_view operation);
  const std::set<Address>& entries() const { return entries_; }
  const std::map<Address, Callback>& callbacks() const { return callbacks_; }

  // The rest is for the packs.

  Stop& stop() { return stop_; }
  Memory& memory() { return stop_.process().memory(); }
  cpython::Types& types() { return stop_.values().types(); }
  const cpython::Python& python() { return types().python(); }
  CodeMap& code() { return code_; }
  const Caller& caller() const { return caller_; }
  // Null if the address cannot be read.
  Address word(Address address) { return memory().try_read<Address>(address).value_or(Address()); }
  // The live objects among `self` and the operands, with their types.
  std::vector<std::pair<cpython::Object, const cpython::Type*>> arguments(cpython::Object self);

  // The callee passes the call on to another Python object.
  void follow(cpython::Object callable, cpython::Object self = {}, std::string_view name = {});
  // Stops in this function, or in the user's code behind it if it is glue. Returns false, and does
  // nothing, if no function starts there, or one of a pack's glue_libraries does.
  bool stop_at(Address function);
  // The same for an address that the thread is certain to call, even one in no library.
  void stop_at_pointer(Address function);
  // Stops in the user's code behind a wrapper. Returns false if there is none, or if the library
  // has no lines to tell.
  bool stop_behind(Address wrapper);
  void ask_again_at(Address function, Callback callback);

 private:
  void follow_attribute(cpython::Object value, std::string_view operation, std::string_view name);
  void follow_class(cpython::Object type);
  void ask_packs(PythonCall call);

  Stop& stop_;
  CodeMap& code_;
  Caller caller_;
  std::set<Address> entries_;
  std::map<Address, Callback> callbacks_;
  bool needs_lines_ = false;  // An attribute is worth a stop only in code that was built with -g.
  int depth_ = 0;
};

// For the agent's calls.py: where it finds what in the interpreter's objects, and what is native.
std::string call_settings(Stop& stop);

}  // namespace pyext::control
