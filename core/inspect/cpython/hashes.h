#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "inspect/cpython/python.h"

// What hash() gives in the target. With a key's hash, pyext finds the key in a dict of any size by
// reading a few slots, as the interpreter does.
namespace pyext::cpython {

// Hashes are signed in Python. Only their bits matter here.
using Hash = uint64_t;

// Tries each variant of SipHash that CPython can be built with on strings whose hashes the target
// has stored. `secret` is the address of _Py_HashSecret. Returns nothing if no variant fits.
std::optional<StringHash> find_string_hash(const Python& python, Address secret);

// These return nothing if the target's string hash is not known.
std::optional<Hash> hash_of_bytes(const Python& python, std::string_view bytes);
std::optional<Hash> hash_of_str(const Python& python, std::u32string_view text);

// `digits` has the lowest first, each less than `base`.
Hash hash_of_integer(bool negative, std::span<const uint32_t> digits, uint64_t base);
// `value` must not be a NaN.
Hash hash_of_float(double value);
Hash hash_of_tuple(const Python& python, std::span<const Hash> items);
// Of an object whose class does not define __hash__.
Hash hash_of_identity(Address object);
// Throws ReadError.
Hash hash_of_none(const Python& python);

}  // namespace pyext::cpython
