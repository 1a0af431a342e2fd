#include "inspect/values/object_children.h"

#include <set>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/path.h"

namespace pyext {
namespace {

using VisitChild = std::function<void(const Child&)>;

bool visit_items(const cpython::Python& python, cpython::Object parent, const cpython::Type& type,
                 size_t limit, const VisitChild& visit) {
  if (const bool deque = type.derives_from("collections.deque");
      deque || type.derives_from("list") || type.derives_from("tuple")) {
    const auto items = deque ? cpython::read_deque(python, parent, limit + 1).items
                             : cpython::sequence_items(python, parent, limit + 1);
    for (size_t i = 0; i < items.size(); ++i) visit({items[i], Child::Kind::kIndex, i});
    return items.size() <= limit;
  }
  if (type.derives_from("dict")) {
    const cpython::Items items = cpython::Dict::of(python, parent).read(limit);
    for (const cpython::Item& item : items.found)
      visit({.object = item.value, .kind = Child::Kind::kKey, .key = item.key});
    return items.is_complete();
  }
  if (!type.derives_from("set") && !type.derives_from("frozenset")) return true;
  const cpython::Items members = cpython::set_items(python, parent, limit);
  for (const cpython::Item& item : members.found) visit({item.key, Child::Kind::kSetMember});
  return members.is_complete();
}

}  // namespace

std::string Child::path(Values& values, std::string_view parent) const {
  if (kind == Kind::kIndex) return fmt::format("{}[{}]", parent, index);
  if (kind == Kind::kKey) return fmt::format("{}[{}]", parent, key_text(values, key));
  return kind == Kind::kSetMember ? hex(object) : fmt::format("{}.{}", parent, attribute);
}

bool for_each_child(Values& values, cpython::Object parent, size_t limit, const VisitChild& visit) {
  cpython::Types& types = values.types();
  const cpython::Type& type = types.of(parent);
  bool complete = visit_items(types.python(), parent, type, limit, visit);

  // A slot is both a member and an attribute, and a pack's members may repeat the real attributes.
  std::set<std::pair<std::string, Address>> visited;
  const auto visit_attribute = [&](const std::string& name, cpython::Object value) {
    if (value && visited.emplace(name, value).second)
      visit({.object = value, .kind = Child::Kind::kAttribute, .attribute = name});
  };
  const auto visit_all = [&](const cpython::Types::Attributes& attributes) {
    complete = complete && attributes.complete;
    for (const auto& [name, value] : attributes.found) visit_attribute(name, value);
  };
  // Such as a bound method's self, and the arguments of a functools.partial.
  for (const cpython::Type::Member& member : type.members)
    visit_attribute(member.name, values.memory().read<cpython::Object>(parent + member.offset));
  visit_all(values.attributes(parent, limit));
  if (values.members_of(parent)) visit_all(types.attributes(parent, limit));
  return complete;
}

}  // namespace pyext
