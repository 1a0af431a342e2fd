#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pyext::control {

// At which of its hits a breakpoint acts. By default it acts at all.
class HitRule {
 public:
  // "5" or "== 5" for the fifth hit alone; "> 5", ">= 5", "< 5" or "<= 5"; "% 5" for every fifth.
  // Throws an Error for any other text but an empty one.
  static HitRule parse(std::string_view text);

  // The first hit is 1.
  bool allows(uint64_t hit) const { return hit >= first_ && hit <= last_ && hit % period_ == 0; }
  bool operator==(const HitRule&) const = default;
  // For the agent: a tuple, in Python.
  std::string settings() const;

 private:
  uint64_t first_ = 0;
  uint64_t last_ = UINT64_MAX;
  uint64_t period_ = 1;
};

}  // namespace pyext::control
