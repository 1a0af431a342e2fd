#pragma once

#include <cstdint>
#include <string_view>

#include "inspect/heap/holdings.h"

namespace pyext::heap {

// How one node refers to another.
struct Link {
  enum class Kind : uint8_t {
    kHidden,     // no expression follows it
    kIndex,      // [index]
    kKey,        // [object]
    kAttribute,  // .object, which is a str
    kMember,     // .text
    kStep,       // text
    kDict,       // to the dict of an instance, a class or a module
    kCell,       // to the content of a cell
    kVariable,   // at `index` among those of the code in `object`
  };

  Kind kind = Kind::kHidden;
  uint64_t index = 0;
  Address object;
  std::string_view text;
};

// Takes the description of one node, of whichever sort.
class LinkSink {
 public:
  virtual ~LinkSink() = default;

  // `target` is not null, but it is yet to be checked.
  virtual void link(Address target, const Link& how) = 0;
  virtual void owns(const Block& /*block*/) {}
  virtual void counts_as(const Noun& /*noun*/) {}
};

}  // namespace pyext::heap
