#pragma once

#include <unordered_map>

#include "inspect/heap/object_reader.h"
#include "inspect/heap/roots.h"

namespace pyext::heap {

// Describes each node of the graph: a Python object, a running frame or a pack's native object.
//
// A node is known by an address. A Python object has its own. The others get made-up ones, which no
// process can have, since a native object may lie within another node.
class NodeReader {
 public:
  NodeReader(Values& values, size_t cached_pages, std::vector<std::string>& notes);

  Values& values() { return values_; }
  WordCache& words() { return words_; }
  Shapes& shapes() { return shapes_; }
  ObjectReader& objects() { return objects_; }
  const Roots& roots() const { return roots_; }

  // `position` is among roots().frames.
  static Address node_of_frame(size_t position) { return kMadeUp + (position * kSpacing); }
  // Null if no pack has spoken of a native object there.
  Address node_of_native(Address address) const;
  Address add_block();
  bool is_made_up(Address node) const {
    return node >= kMadeUp && position_of(node) < made_up_.size();
  }
  // Where the node is in the target.
  Address true_address(Address node) const {
    return is_made_up(node) ? made_up_[position_of(node)].address : node;
  }

  const Shape& shape_of_made_up(Address node) const;
  void describe(Address node, const Shape& shape, LinkSink& sink);

  uint64_t own_bytes() const { return (made_up_.size() * 32) + (natives_.size() * 48); }
  // Of the objects that a pack could not describe.
  uint64_t failure_count() const { return failure_count_; }
  const std::string& first_failure() const { return first_failure_; }

 private:
  class PackSink;

  static constexpr Address kMadeUp{uint64_t{0xfe} << 56};
  static constexpr uint64_t kSpacing = 16;
  static size_t position_of(Address node) { return static_cast<size_t>(node - kMadeUp) / kSpacing; }

  Address add(NativeObject object);
  void ask_pack(Address node, const Shape& shape, LinkSink& sink);

  Values& values_;
  WordCache words_;
  Shapes shapes_;
  ObjectReader objects_;
  Roots roots_;
  std::vector<HoldingsReader*> packs_;
  std::vector<NativeObject> made_up_;  // the frames first
  std::unordered_map<Address, Address> natives_;
  uint64_t failure_count_ = 0;
  std::string first_failure_;
};

}  // namespace pyext::heap
