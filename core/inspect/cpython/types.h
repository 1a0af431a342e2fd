#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/python.h"

namespace pyext::cpython {

struct Type {
  struct Member {
    std::string name;
    uint64_t offset = 0;
    bool is_slot = false;  // from __slots__ or the like: it may be unset
  };

  Object address;
  std::string name;  // tp_name: "list", "collections.deque", and for a Python class its bare name
  // The names of this type and its bases, nearest first, without the classes written in Python.
  std::vector<std::string> native_bases;
  std::vector<Member> members;  // those that hold objects, of the bases too

  bool derives_from(std::string_view native) const;
  bool is_native() const { return !native_bases.empty() && native_bases.front() == name; }
};

// Reads each type once.
class Types {
 public:
  explicit Types(const Python& python) : python_(python) {}

  const Python& python() const { return python_; }

  // Throws ReadError unless `object` is a live object.
  const Type& of(Object object);

  // "module.Outer.Inner", as in the repr of a class.
  std::string full_name(Object type) const;

  // What the class or one of its bases defines; null if none does.
  Object class_attribute(Object type, std::string_view name) const;
  // The names that the class and its bases define. Some may come twice.
  std::vector<std::string> class_names(Object type) const;

  struct Attribute {
    std::string name;
    Object value;
  };
  struct Attributes {
    std::vector<Attribute> found;
    bool complete = true;
  };
  // An instance's own: its slots, and then at most `limit` items of its __dict__.
  Attributes attributes(Object instance, size_t limit);
  // One of those, or a member of a native type; null if there is none.
  Object own_attribute(Object instance, std::string_view name);

 private:
  Type read_type(Object address) const;

  const Python& python_;
  std::unordered_map<Address, Type> types_;
};

}  // namespace pyext::cpython
