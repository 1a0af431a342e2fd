#pragma once

#include <algorithm>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "frontends/dap/services.h"

namespace pyext::dap {

// The editor's breakpoints. Each is one of pyext's Python breakpoints, one of the debugger's own,
// or for a function both. The editor sees none of the others.
class Breakpoints {
 public:
  explicit Breakpoints(Services& services) : services_(services) {}

  static Json exception_filters();

  // Each takes a request's arguments and returns its response's body.
  Json set_in_source(const Json& arguments);
  Json set_functions(const Json& arguments);
  Json set_exceptions(const Json& arguments);

  // From now on each is answered as unverified, with this reason.
  void refuse_all(std::string why) { refusal_ = std::move(why); }
  // For "stopOnEntry": at the first line of whichever file runs first.
  void break_at_entry(const std::vector<std::string>& files);
  bool is_entry(int python_number) const { return std::ranges::count(entry_, python_number) > 0; }

  // Tells the editor of those that have bound. Native ones bind only as libraries load.
  void announce_bound(control::Controller& controller, bool libraries_changed);
  // Tells the editor why the native ones have not. It takes some time.
  void explain_unbound(Context& context);
  bool has_unbound_native() const;
  // For the end of a run, after which an editor shows no breakpoint's message.
  void print_unbound();

  // Counts the hit of one of the debugger's breakpoints, and prints its log message if it has one.
  // The thread is the selected one. Returns whether to stop.
  bool on_native_hit(int number);
  // The editor's ids; nothing for one that was set in the console.
  std::optional<int> id_of_native(int number) const;
  // Empty unless the condition of one of the debugger's breakpoints cannot be evaluated.
  std::string problem_of_native(int number) const;
  std::optional<int> id_of_python(int number) const;

 private:
  // As the editor has set it.
  struct Wanted {
    std::string file;  // the editor's path; empty for a function
    int line = 0;
    std::string function;
    std::string condition;
    std::string hit_condition;
    std::string log_message;

    bool operator==(const Wanted&) const = default;
  };

  struct Entry {
    Wanted wanted;
    int id = 0;
    int python = 0;            // its number; 0 if it is not of that kind
    std::vector<int> natives;  // the debugger's numbers
    control::HitRule hit_rule;
    uint64_t native_hits = 0;
    bool is_bound = false;
    bool has_failed = false;
    bool is_announced = false;  // the editor has its id
    bool is_explained = false;
    bool is_translated = false;  // so the debugger has it in a generated file
    int line = 0;
    std::string message;
    std::optional<std::string> problem;  // only if pyext, and not the debugger, tests its condition

    // An Error makes it fail, with that message. One that has failed does nothing.
    void attempt(const std::function<void()>& step);
  };

  static bool is_unbound_native(const Entry& entry) {
    return !entry.natives.empty() && !entry.is_bound;
  }
  static auto holding(int native) {
    return [native](const Entry& entry) { return std::ranges::count(entry.natives, native) > 0; };
  }

  Json replace(const std::string& file, const std::vector<Wanted>& wanted);
  void check(Entry& entry) const;
  void change_in_python(const std::list<Entry>& removed, const std::vector<Entry*>& added);
  void add_to_python(Entry& entry, control::BreakpointTable& table) const;
  void add_to_debugger(Entry& entry) const;
  // Returns whether the editor has to hear of it.
  bool update(Entry& entry, control::Controller& controller, bool libraries_changed);
  Json describe(const Entry& entry) const;
  void announce(const Entry& entry);

  Services& services_;
  std::list<Entry> entries_;
  std::string refusal_;
  int last_id_ = 0;
  std::vector<int> entry_;
  std::vector<int> raise_watches_;
  std::vector<int> throw_watches_;
};

}  // namespace pyext::dap
