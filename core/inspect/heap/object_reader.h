#pragma once

#include <unordered_set>

#include "inspect/heap/link.h"
#include "inspect/heap/shapes.h"

namespace pyext::heap {

// The size and the references of a Python object, without its tp_traverse or its __sizeof__. This
// runs for every object of the process, so it allocates nothing and throws no ReadError.
class ObjectReader {
 public:
  struct Size {
    uint64_t own = 0;         // as sys.getsizeof() gives it
    uint64_t attributes = 0;  // of the array in which an instance with no dict keeps them
  };

  ObjectReader(const cpython::Python& python, WordCache& words, Shapes& shapes)
      : python_(python), layout_(python.layout), words_(words), shapes_(shapes) {}

  // Without the collector's header.
  Size size_of(Address object, const Shape& shape);
  // The bytes that the object can lend to an array; empty for most kinds.
  AddressRange buffer_of(Address object, const Shape& shape);
  // Of a container.
  uint64_t length_of(Address object, const Shape& shape);
  // Null unless the object has its attributes in a dict.
  Address dict_of(Address object, const Shape& shape);
  void read_links(Address object, const Shape& shape, LinkSink& sink);

  // A frame that a thread runs is a node of its own, so no object is said to have its variables.
  void mark_running(Address frame) { running_.insert(frame); }
  void read_variables(Address frame, LinkSink& sink);
  // The slots for a frame's operands. Those of a running frame may hold stale pointers.
  AddressRange operands_of(Address frame);

 private:
  struct Keys {
    uint64_t slots = 0;
    uint64_t entry_count = 0;
    uint64_t entry_size = 0;
    Address entries;
  };
  struct Managed {
    Address dict;
    Address values;
  };

  uint64_t item_count(Address object) { return words_.read(layout_.object.size.in(as(object))); }
  static cpython::Object as(Address object) { return cpython::Object(object); }
  uint64_t digit_count(Address integer);
  Keys read_keys(Address keys);
  Managed read_managed(Address object, const Shape& shape);
  Address code_of(Address frame);
  uint64_t variable_count(Address frame);

  // In object_sizes.cpp.
  uint64_t checked(Address start, uint64_t bytes);
  uint64_t own_size(Address object, const Shape& shape);
  uint64_t str_size(Address str);
  uint64_t keys_size(Address keys);
  uint64_t shared_capacity(Address keys);
  uint64_t dict_table_size(Address dict);

  // In object_links.cpp and frame_contents.cpp.
  void link_if_object(Address candidate, const Link& how, LinkSink& sink);
  void scan(AddressRange range, LinkSink& sink);
  void read_items(Address object, const Shape& shape, LinkSink& sink);
  void read_sequence(Address items, uint64_t count, LinkSink& sink);
  void read_set(Address set, LinkSink& sink);
  void read_deque(Address deque, LinkSink& sink);
  void read_queue(Address queue, LinkSink& sink);
  void read_dict(Address dict, LinkSink& sink);
  void read_values(Address keys, Address values, Link::Kind kind, LinkSink& sink);
  void read_attributes(Address object, const Shape& shape, LinkSink& sink);
  void read_type(Address type, LinkSink& sink);
  uint64_t frame_size(Address frame);
  uint64_t slots_size(Address object, const Shape& shape);
  Address own_frame(Address object, const Shape& shape);
  void read_frame_holder(Address object, const Shape& shape, LinkSink& sink);
  std::optional<Address> end_of_operands(Address frame);

  const cpython::Python& python_;
  const cpython::Layout& layout_;
  WordCache& words_;
  Shapes& shapes_;
  std::unordered_set<Address> running_;
};

}  // namespace pyext::heap
