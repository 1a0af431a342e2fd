#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pyext::control {

// One break-on-raise. agent/raises.py decides which exceptions it means.
struct RaiseWatch {
  enum class When : uint8_t {
    kRaised,     // but for those that Python and its libraries raise as a matter of course
    kInOwnCode,  // the same, and only as it reaches code that is no installed package
    kAnywhere,   // the routine ones too
    kUncaught,
  };

  int number = 0;
  std::string pattern;  // empty for all
  When when = When::kRaised;
  bool wants_native_frames = true;
  uint64_t hits = 0;

  // "each uncaught Python exception whose type or message has KeyError".
  std::string description() const;
};

// The user's break-on-raise. It knows no process.
class RaiseTable {
 public:
  bool empty() const { return watches_.empty(); }
  bool wants_native_frames() const;
  int add(RaiseWatch watch);
  // All, if there are no numbers. Throws an Error for an unknown one.
  void remove(const std::vector<int>& numbers);
  std::string list() const;

  // For the agent: a dict's items, in Python.
  std::string settings() const;
  // Null if it has been deleted meanwhile.
  const RaiseWatch* on_hit(int number);

 private:
  std::vector<RaiseWatch> watches_;
  int last_number_ = 0;
};

}  // namespace pyext::control
