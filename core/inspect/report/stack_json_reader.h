#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "inspect/report/json_tree.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"

// The inverse of stack_json.h. A missing key counts as null, as an older release wrote fewer. Both
// functions throw an Error that names a key whose value does not fit.
namespace pyext {

// What the processes of a job have in common, so that it is built and held once.
struct SharedParts {
  std::set<std::string> words;  // that the processes have views of
  // Both by a digest of their content. These frames have no addresses and no variables.
  std::unordered_map<uint64_t, std::shared_ptr<const Site>> sites;
  std::unordered_map<uint64_t, Frame> frames;
};

// The result is valid while `shared` lives.
ProcessStacks process_from_json(const json::Node& object, SharedParts& shared);

UnreadableProcess unreadable_from_json(const json::Node& object);

}  // namespace pyext
