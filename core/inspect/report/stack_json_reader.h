#pragma once

#include <set>
#include <string>

#include "inspect/report/json.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"

// The inverse of stack_json.h. A missing key counts as null, as an older release wrote fewer. Both
// functions throw an Error that names a key whose value does not fit.
namespace pyext {

// The result has views of the strings that this adds to `words`.
ProcessStacks process_from_json(const json::Json& object, std::set<std::string>& words);

UnreadableProcess unreadable_from_json(const json::Json& object);

}  // namespace pyext
