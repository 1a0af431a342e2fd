#include "symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "symbols/names.h"

namespace pyext {
namespace {

constexpr int kDeepestScope = 1024;

// Entries by the code that they cover.
class RangeIndex {
 public:
  void add(Dwarf_Die die) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
      // The linker leaves functions that it dropped at address 0.
      if (start != 0) entries_.try_emplace(start, end, die);
    }
  }

  std::optional<Dwarf_Die> find(uint64_t address) const {
    auto entry = entries_.upper_bound(address);
    if (entry == entries_.begin() || address >= (--entry)->second.first) return std::nullopt;
    return entry->second.second;
  }

 private:
  std::map<uint64_t, std::pair<uint64_t, Dwarf_Die>> entries_;
};

std::string_view text_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text ? text : "";
}

std::optional<Dwarf_Word> number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < 8; ++step) {
    Dwarf_Attribute link;
    if (!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(&die, DW_AT_specification, &link)) {
      break;
    }
    if (!dwarf_formref_die(&link, &die)) break;
  }
  return die;
}

bool is_c(Dwarf_Die& die) {
  Dwarf_Die unit;
  const int language = dwarf_diecu(&die, &unit, nullptr, nullptr) ? dwarf_srclang(&unit) : -1;
  return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
         language == DW_LANG_C11;
}

// Local functions and lambdas have no linkage name, so theirs is put together from their scopes.
std::string qualified_name(Dwarf_Die function, int depth = 0) {
  std::string_view linkage = text_attribute(function, DW_AT_linkage_name);
  if (linkage.empty()) linkage = text_attribute(function, DW_AT_MIPS_linkage_name);
  if (linkage.starts_with("_Z")) return demangle(linkage);
  std::string name(text_attribute(function, DW_AT_name));
  if (name.empty()) name = "??";

  Dwarf_Die declaration = declaration_of(function);
  Dwarf_Die* scopes = nullptr;
  const int count = is_c(declaration) || depth > 8 ? 0 : dwarf_getscopes_die(&declaration, &scopes);
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> owner(scopes, &std::free);
  // The first is the function itself, and the last its compilation unit.
  for (int i = 1; i < count - 1; ++i) {
    const int tag = dwarf_tag(&scopes[i]);
    if (tag == DW_TAG_subprogram) return qualified_name(scopes[i], depth + 1) + "::" + name;
    const std::string scope(text_attribute(scopes[i], DW_AT_name));
    if (!scope.empty()) {
      name.insert(0, scope + "::");
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
      name.insert(0, "{lambda}::");
    }
  }
  return name;
}

// The inlined calls around `address`, outermost first.
std::vector<Dwarf_Die> inlined_calls(Dwarf_Die scope, uint64_t address) {
  std::vector<Dwarf_Die> calls;
  for (int depth = 0; depth < kDeepestScope; ++depth) {
    Dwarf_Die child;
    int status = dwarf_child(&scope, &child);
    while (status == 0 && dwarf_haspc(&child, address) <= 0) {
      status = dwarf_siblingof(&child, &child);
    }
    if (status != 0) break;
    if (dwarf_tag(&child) == DW_TAG_inlined_subroutine) calls.push_back(child);
    scope = child;
  }
  return calls;
}

std::string source_path(Dwarf_Die& unit, const char* name) {
  if (!name) return "";
  const std::filesystem::path directory = text_attribute(unit, DW_AT_comp_dir);
  // A relative build directory is already part of the name.
  return (directory.is_absolute() ? directory / name : name).lexically_normal().string();
}

SourceLocation call_site(Dwarf_Die& unit, Dwarf_Die& call) {
  SourceLocation site;
  site.line = static_cast<int>(number_attribute(call, DW_AT_call_line).value_or(0));
  Dwarf_Files* files = nullptr;
  const auto index = number_attribute(call, DW_AT_call_file);
  if (index && dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
    site.file = source_path(unit, dwarf_filesrc(files, *index, nullptr, nullptr));
  }
  return site;
}

class LibdwInfo final : public DebugInfo {
 public:
  explicit LibdwInfo(Dwarf* dwarf) : dwarf_(dwarf, &dwarf_end) {}

  Dwarf* handle() override { return dwarf_.get(); }

  std::vector<SourceLocation> locate(uint64_t address) override {
    auto unit = unit_at(address);
    Dwarf_Line* line = unit ? dwarf_getsrc_die(&*unit, address) : nullptr;
    if (!unit || !line) return {};
    std::vector<SourceLocation> locations(1);
    locations[0].file = source_path(*unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &locations[0].line);

    const auto function = functions_of(*unit).find(address);
    if (!function) return locations;
    std::vector<Dwarf_Die> calls = inlined_calls(*function, address);
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      locations.back().inlined_function = name_of(*call);
      locations.push_back(call_site(*unit, *call));
    }
    return locations;
  }

 private:
  std::optional<Dwarf_Die> unit_at(uint64_t address) {
    Dwarf_Die unit;
    if (dwarf_addrdie(handle(), address, &unit)) return unit;
    // Clang writes no .debug_aranges, which the call above needs.
    if (!std::exchange(units_indexed_, true)) {
      Dwarf_CU* next = nullptr;
      while (dwarf_get_units(handle(), next, &next, nullptr, nullptr, &unit, nullptr) == 0) {
        units_.add(unit);
      }
    }
    return units_.find(address);
  }

  const RangeIndex& functions_of(Dwarf_Die unit) {
    const auto [entry, is_new] = functions_.try_emplace(unit.addr);
    if (!is_new) return entry->second;
    uint8_t type = 0;
    Dwarf_Die split{};
    dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
    if (type == DW_UT_skeleton && split.addr) unit = split;
    const auto add = [](Dwarf_Die* function, void* index) {
      static_cast<RangeIndex*>(index)->add(*function);
      return int{DWARF_CB_OK};
    };
    dwarf_getfuncs(&unit, add, &entry->second, 0);
    return entry->second;
  }

  const std::string& name_of(Dwarf_Die& call) {
    const auto [entry, is_new] = names_.try_emplace(declaration_of(call).addr);
    if (is_new) entry->second = qualified_name(call);
    return entry->second;
  }

  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_;
  RangeIndex units_;
  bool units_indexed_ = false;
  std::map<const void*, RangeIndex> functions_;
  std::map<const void*, std::string> names_;
};

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& elf) {
  Dwarf* dwarf = dwarf_begin_elf(elf.handle(), DWARF_C_READ, nullptr);
  return dwarf ? std::make_unique<LibdwInfo>(dwarf) : nullptr;
}

}  // namespace pyext
