#include "platform/runtime/rtti.h"

#include <algorithm>

#include "platform/runtime/names.h"
#include "support/log.h"

namespace pyext {
namespace {

constexpr size_t kMostBases = 32;

// The Itanium C++ ABI's std::type_info, and what its subclasses add to it. Every C++ runtime on
// Linux follows that ABI.
struct TypeInfo {
  Address virtual_table;
  Address name;
};
struct SingleBaseTypeInfo {
  TypeInfo start;
  Address base;
};
struct MultipleBasesTypeInfo {
  TypeInfo start;
  uint32_t flags;
  uint32_t base_count;  // that many BaseInfos follow
};
struct BaseInfo {
  Address type;
  int64_t offset_and_flags;
};

}  // namespace

bool DynamicType::is_a(std::string_view other) const {
  return name == other || std::ranges::find(bases, other) != bases.end();
}

const DynamicType& Rtti::type_of(Address object) {
  const Address table = memory_.try_read<Address>(object).value_or(Address());
  const auto [entry, is_new] = by_table_.try_emplace(table);
  if (!is_new || !table) return entry->second;
  // Searches ask about many words that are no objects, and an exception for each would be slow.
  const Address type_info = memory_.try_read<Address>(table - kWord).value_or(Address());
  const Address its_table = memory_.try_read<Address>(type_info).value_or(Address());
  if (!its_table || !memory_.try_read<Address>(its_table - kWord)) return entry->second;
  try {
    DynamicType type;
    add_bases(type_info, type.bases);
    type.name = name_in(type_info);
    entry->second = std::move(type);
  } catch (const ReadError& error) {
    log::trace("an object has no type information: {}", error.what());
  }
  return entry->second;
}

DynamicType Rtti::described_by(Address type_info) {
  DynamicType type{name_in(type_info)};
  if (type_of(type_info).is_a("__cxxabiv1::__class_type_info")) add_bases(type_info, type.bases);
  return type;
}

std::string Rtti::name_in(Address type_info) {
  std::string mangled = memory_.read_string(memory_.read<TypeInfo>(type_info).name, 1024);
  if (mangled.starts_with('*')) mangled.erase(0, 1);  // GCC's mark of a local type
  constexpr std::string_view kTitle = "typeinfo name for ";
  const std::string name = demangle("_ZTS" + mangled);
  return name.starts_with(kTitle) ? name.substr(kTitle.size()) : mangled;
}

// A type_info is itself polymorphic, and its type says how it lists the bases.
void Rtti::add_bases(Address type_info, std::vector<std::string>& bases) {
  const std::string kind = name_in(memory_.read<Address>(memory_.read<Address>(type_info) - kWord));
  std::vector<Address> direct;
  if (kind == "__cxxabiv1::__si_class_type_info") {
    direct.push_back(memory_.read<SingleBaseTypeInfo>(type_info).base);
  } else if (kind == "__cxxabiv1::__vmi_class_type_info") {
    const size_t count =
        std::min<size_t>(memory_.read<MultipleBasesTypeInfo>(type_info).base_count, kMostBases);
    for (const BaseInfo& base :
         memory_.read_array<BaseInfo>(type_info + sizeof(MultipleBasesTypeInfo), count))
      direct.push_back(base.type);
  } else if (kind != "__cxxabiv1::__class_type_info") {
    throw ReadError(type_info, "no type information");
  }
  for (const Address base : direct) {
    if (bases.size() >= kMostBases) return;
    bases.push_back(name_in(base));
    add_bases(base, bases);
  }
}

}  // namespace pyext
