#pragma once

// What a value holds, for a tree of variables. It has items, which are numbered and read in pages,
// and attributes, which have names:
//
//   for (const Part& item : items_of(values, list, 500'000, 100)) ...
//
// All functions throw ReadError if the value itself is damaged. They do not look into its parts.

#include <optional>
#include <string>
#include <vector>

#include "inspect/values/values.h"

namespace pyext {

// How a value leads to one of its parts. Unlike the part's address, this outlasts a change.
struct Access {
  enum class Kind : uint8_t {
    kIndex,
    kRow,  // of an array: an index in its first dimension
    kKey,
    kSetMember,
    kAttribute,
    kCell,    // of a function's closure
    kColumn,  // of a table; `text` is the whole step
  };

  Kind kind = Kind::kIndex;
  uint64_t position = 0;  // among the items or the cells
  cpython::Object key;    // or the set's member
  std::string text;       // the attribute's name, or the key as a literal if it has one
};

struct Part {
  std::string name;  // "[0]", "['key']" or "weight"; it differs from those of the other parts
  Access access;
  std::optional<ValueContent> content;
  std::string text;          // in place of a content, such as why it cannot be read
  bool is_internal = false;  // a pack shows what matters of it among the other attributes
};

// Nothing unless the value is an array of some library.
std::optional<tensor::View> view_in(Values& values, const ValueContent& value);

// The items of an array are its rows, and those of a table its columns.
uint64_t item_count(Values& values, const ValueContent& value);
// At most `count`, from the one at position `first` on.
std::vector<Part> items_of(Values& values, const ValueContent& value, uint64_t first, size_t count);

inline constexpr size_t kMostAttributes = 65'536;
struct AttributeParts {
  std::vector<Part> found;
  bool complete = true;
};
// About `limit` at most. A function has the variables of its closure, and an array its gradient.
AttributeParts attributes_of(Values& values, const ValueContent& value,
                             size_t limit = kMostAttributes);

// Those that a built-in type keeps without declaring them, such as an exception's args. Unset ones
// are left out.
std::vector<cpython::Types::Attribute> built_in_attributes(cpython::Types& types,
                                                           cpython::Object object);

// What is there now. Throws an Error if the part has gone.
ValueContent part_at(Values& values, const ValueContent& value, const Access& access);

// As follow() takes it: ".weight" or "[0]". A key with no literal, and a set's member, appear as
// their address.
std::string step_text(const Access& access);

}  // namespace pyext
