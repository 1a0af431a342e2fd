#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "platform/memory/address.h"

namespace pyext {

// What pyext concludes from the evidence. Logic reads the kind and the facts. The sentences are
// only for people.
struct Finding {
  using Fact = std::variant<int64_t, Address, std::string>;

  std::string kind;  // docs/crashes.md lists them
  std::string cause;
  std::vector<int> tids;
  std::map<std::string, Fact> facts;
  std::vector<std::string> evidence;  // a sentence for each line
  std::string remedy;
  bool is_guess = false;  // the evidence fits this cause, but does not prove it
  // Only for a finding about the whole job, which the first of these processes carries.
  std::vector<int> pids;

  // All of the sentences.
  std::string message() const {
    std::string text = is_guess ? cause + " [a guess]" : cause;
    for (const std::string& line : evidence) text += "\n  " + line;
    if (!remedy.empty()) text += (evidence.empty() ? " " : "\n  ") + remedy;
    return text;
  }
};

}  // namespace pyext
