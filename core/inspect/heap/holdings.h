#pragma once

// What a pack tells py-memory about its library's objects.
//
// py-memory sees the process as one graph. Its nodes are Python objects and the native objects that
// packs know, and some nodes own a block of memory. A pack describes one node at a time:
//
//   holdings.refers_to(NativeObject{kBuffer, buffer}, ".data");
//   holdings.owns({.category = "arrays", .start = data, .bytes = size});

#include <cstdint>
#include <string>
#include <string_view>

#include "inspect/cpython/types.h"

namespace pyext::heap {

// A node that is no Python object. Its address identifies it.
struct NativeObject {
  std::string_view type;  // a constant of the pack that can describe it
  Address address;
};

// Memory that one node owns. Blocks of one device that overlap are counted once.
struct Block {
  std::string_view category;  // a constant, which heads a line of the totals
  std::string device;         // empty for the memory of the process itself
  Address start;
  uint64_t bytes = 0;
};

// How a holder's line speaks of the nodes that it holds: "60 tensors, which keep their graphs".
// All three are constants.
struct Noun {
  std::string_view singular;
  std::string_view remark_for_one;  // "which keeps its graph"; may be empty
  std::string_view remark_for_many;
};

// Takes the description of one node.
class Holdings {
 public:
  virtual ~Holdings() = default;

  virtual void owns(const Block& block) = 0;
  // `step` is what Python would write to get there, such as ".grad". It is empty if the other node
  // is only the inside of this one, or if no expression leads there. A holder's path ends before
  // such a step.
  virtual void refers_to(cpython::Object object, std::string_view step) = 0;
  virtual void refers_to(NativeObject object, std::string_view step) = 0;
  virtual void counts_as(const Noun& noun) = 0;
};

// Each method may throw ReadError. What it has described until then still counts.
class HoldingsReader {
 public:
  virtual ~HoldingsReader() = default;

  // Asked once for each type.
  virtual bool describes(const cpython::Type& type) = 0;
  // Adds to what every Python object has: its own size, its items and its attributes.
  virtual void describe(cpython::Object object, const cpython::Type& type, Holdings& holdings) = 0;
  // Returns false if the object is another pack's.
  virtual bool describe(NativeObject /*object*/, Holdings& /*holdings*/) { return false; }

  // Whether such an object is only the private inside of another. A path ends before it.
  virtual bool is_inside(const cpython::Type& /*type*/) { return false; }
  // For a native type that the pack does not describe: whether its objects are known to allocate
  // nothing large. Of other extensions' types, py-memory warns that it cannot count that.
  virtual bool allocates_little(const cpython::Type& /*type*/) { return false; }
};

}  // namespace pyext::heap
