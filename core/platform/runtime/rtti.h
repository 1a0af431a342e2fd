#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "platform/memory/memory.h"

namespace pyext {

struct DynamicType {
  std::string name;                // demangled; empty if the address holds no polymorphic object
  std::vector<std::string> bases;  // all of them, nearest first

  bool is_a(std::string_view other) const;
};

// The types of C++ objects, by the information that their virtual tables point to. It is there in
// stripped libraries too.
class Rtti {
 public:
  explicit Rtti(Memory& memory) : memory_(memory) {}

  const DynamicType& type_of(Address object);
  // From a std::type_info, of any type. Throws ReadError if it is none.
  DynamicType described_by(Address type_info);

 private:
  std::string name_in(Address type_info);
  void add_bases(Address type_info, std::vector<std::string>& bases);

  Memory& memory_;
  std::unordered_map<Address, DynamicType> by_table_;
};

}  // namespace pyext
