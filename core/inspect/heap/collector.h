#pragma once

#include <functional>
#include <set>
#include <vector>

#include "inspect/cpython/interpreters.h"
#include "inspect/heap/shapes.h"

namespace pyext::heap {

// Finds the objects that the garbage collector tracks, whether or not anything refers to them.
//
// With a GIL they are in linked lists. To follow those from end to end would read the whole heap a
// second time, in no useful order. So the walk asks for the successor of each object as it reads
// that object. A free-threaded build has no lists, and there the allocator's memory is searched.
class Collector {
 public:
  Collector(const cpython::Python& python, const cpython::Runtime& runtime, WordCache& words,
            Shapes& shapes);

  // Of what the collector keeps before the object.
  uint64_t header_size(Address object, const Shape& shape) {
    return can_be_tracked(object, shape) ? header_size_ : 0;
  }
  bool is_tracked(Address object, const Shape& shape);
  // The next in the list of a tracked object; null if there is none.
  Address successor(Address object);

  // The first object of each list. Without lists, all in and around the segments of the objects
  // that successor() was asked about.
  void find_others(const std::function<void(Address)>& found);

 private:
  bool can_be_tracked(Address object, const Shape& shape) {
    return shape.is_collected &&
           (shape.kind != Shape::Kind::kType ||
            (words_.read(object, layout_.type.flags) & layout_.type_flag.heap));
  }
  bool is_in_a_list(Address node);
  Address object_after(Address node);
  bool is_segment(uint64_t number);
  void search_segment(uint64_t number, const std::function<void(Address)>& found);

  const cpython::Layout& layout_;
  WordCache& words_;
  Shapes& shapes_;
  uint64_t header_size_ = 0;
  std::vector<Address> heads_;
  AddressRange around_heads_;
  std::set<uint64_t> segments_;
  uint64_t last_segment_ = 0;
};

}  // namespace pyext::heap
