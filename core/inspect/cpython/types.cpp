#include "inspect/cpython/types.h"

#include <algorithm>

#include "inspect/cpython/computed_members.h"
#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostBases = 256;
constexpr size_t kMostMembers = 4096;

bool is_freed(const Python& python, Object object) {
  const auto& layout = python.layout.object;
  if (!layout.references) {
    // The two low bits of the shared count are flags.
    return python.read(object, layout.own_references) == 0 &&
           python.read(object, layout.shared_references) >> 2 == 0;
  }
  // The allocator links a free block by its first word. From 3.14 the top 16 bits are flags,
  // and older extensions can count an immortal object just past 32 bits.
  const uint64_t references = python.read(object, layout.references);
  return references == 0 || (references >> 48 == 0 && references >> 33 != 0);
}

bool is_heap_type(const Python& python, Object type) {
  return (python.read(type, python.layout.type.flags) & python.layout.type_flag.heap) != 0;
}

std::vector<Type::Member> own_members(const Python& python, Object type) {
  const auto& layout = python.layout.member;
  std::vector<Type::Member> members;
  auto member = python.read(type, python.layout.type.members);
  if (python.memory.is_omitted(member)) return members;
  for (size_t i = 0; member && i < kMostMembers && python.read(member, layout.name); ++i) {
    const int kind = python.read(member, layout.type);
    if ((kind == layout.object || kind == layout.slot) &&
        !python.memory.is_omitted(python.read(member, layout.name))) {
      members.push_back({python.memory.read_string(python.read(member, layout.name), 256),
                         python.read(member, layout.offset), kind == layout.slot});
    }
    member = Remote<MemberDef>(member + layout.size);
  }
  return members;
}

}  // namespace

bool Type::derives_from(std::string_view native) const {
  return std::ranges::find(native_bases, native) != native_bases.end();
}

const Type& Types::of(Object object) {
  const Object address = type_of(python_, object);
  if (is_freed(python_, object)) throw ReadError(object, "a freed object");
  if (const auto known = types_.find(address); known != types_.end()) return known->second;
  try {
    return types_.emplace(address, read_type(address)).first->second;
  } catch (const UnsavedError&) {
    throw;
  } catch (const ReadError& error) {
    log::trace("an object's type cannot be read: {}", error.what());
    throw ReadError(object, "not a Python object");
  }
}

Type Types::read_type(Object address) const {
  const uint64_t is_type = python_.layout.type_flag.is_type;
  Type type{address, name_of_type(python_, address), {}, {}};
  Object base = address;
  for (size_t i = 0; base && i < kMostBases; ++i) {
    if (!has_type_flag(python_, base, is_type)) throw ReadError(base, "not a type");
    // A native type that lives on the heap has its module in its name.
    std::string name = name_of_type(python_, base);
    if (!is_heap_type(python_, base) || contains(name, ".")) {
      type.native_bases.push_back(std::move(name));
    }
    const std::vector<Type::Member> members = own_members(python_, base);
    type.members.insert(type.members.begin(), members.begin(), members.end());
    base = python_.read(base, python_.layout.type.base);
  }
  if (!type.derives_from("object")) throw ReadError(address, "not a type");
  return type;
}

std::string Types::full_name(Object type) const {
  if (!is_heap_type(python_, type)) return name_of_type(python_, type);
  const auto& layout = python_.layout.type;
  std::string name = read_str(python_, python_.read(type, layout.qualified_name));
  const Object module = Dict::of(python_, python_.read(type, layout.dict)).get("__module__");
  const bool named = module && has_type_flag(python_, module, python_.layout.type_flag.is_str) &&
                     !str_equals(python_, module, "builtins");
  return named ? read_str(python_, module) + "." + name : name;
}

Object Types::class_attribute(Object type, std::string_view name) const {
  const auto& layout = python_.layout.type;
  for (const Object base : sequence_items(python_, python_.read(type, layout.mro), kMostBases)) {
    // From 3.12 the built-in types keep their dicts elsewhere.
    const Object dict = python_.read(base, layout.dict);
    if (const Object found = dict ? Dict::of(python_, dict).get(name) : Object()) return found;
  }
  return {};
}

std::vector<std::string> Types::class_names(Object type) const {
  const auto& layout = python_.layout.type;
  std::vector<std::string> names;
  for (const Object base : sequence_items(python_, python_.read(type, layout.mro), kMostBases)) {
    if (const Object dict = python_.read(base, layout.dict)) {
      for (const Item& item : Dict::of(python_, dict).items(kMostMembers)) {
        if (has_type_flag(python_, item.key, python_.layout.type_flag.is_str))
          names.push_back(read_str(python_, item.key));
      }
      continue;
    }
    const Address methods = python_.read(base, layout.methods);
    for (size_t i = 0; methods && i < kMostMembers; ++i) {
      const auto name = python_.memory.read<Address>(methods + (i * layout.method_size));
      if (!name) break;
      names.push_back(python_.memory.read_string(name, 256));
    }
  }
  return names;
}

Types::Attributes Types::attributes(Object instance, size_t limit) {
  std::vector<Attribute> found;
  for (const Type::Member& member : of(instance).members) {
    const Object value =
        member.is_slot ? python_.memory.read<Object>(instance + member.offset) : Object();
    if (value) found.push_back({member.name, value});
  }
  const Items items = Dict::attributes_of(python_, instance).read(limit);
  for (const auto& [key, value] : items.found) {
    if (has_type_flag(python_, key, python_.layout.type_flag.is_str)) {
      found.push_back({read_str(python_, key), value});
    }
  }
  return {std::move(found), items.is_complete()};
}

Object Types::own_attribute(Object instance, std::string_view name) {
  const std::vector<Type::Member>& members = of(instance).members;
  const auto member = std::ranges::find(members, name, &Type::Member::name);
  if (member != members.end()) return python_.memory.read<Object>(instance + member->offset);
  for (const Type::Member& computed : computed_members(python_.layout, of(instance))) {
    if (computed.name == name) return python_.memory.read<Object>(instance + computed.offset);
  }
  return Dict::attributes_of(python_, instance).get(name);
}

}  // namespace pyext::cpython
