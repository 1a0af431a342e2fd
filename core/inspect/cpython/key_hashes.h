#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "inspect/cpython/hashes.h"
#include "inspect/cpython/types.h"

// The hashes of the keys that a user can name: literals, and objects in the target.
namespace pyext::cpython {

// Of a number, str, bytes, None, True or False, or of a tuple of those, whose outer parentheses may
// be left out. Returns nothing for any other text.
std::optional<Hash> hash_of_literal(const Python& python, std::string_view text);

// Whether a class is known to define __hash__ as id(self).
using HashesAsAddress = std::function<bool(const Type&)>;

// The hashes that an object has if its class hashes as a built-in type or an enum does, or by its
// address. pyext cannot run a class's own __hash__, so none of them may be right.
std::vector<Hash> likely_hashes(Types& types, Object object, const HashesAsAddress& as_address);

}  // namespace pyext::cpython
