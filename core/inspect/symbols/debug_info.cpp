#include "inspect/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "inspect/symbols/line_table.h"
#include "platform/runtime/names.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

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

// The functions of a unit, by their code. It reads only as many entries as it must.
class FunctionIndex {
 public:
  explicit FunctionIndex(Dwarf_Die unit)
      : unit_(unit), has_next_(dwarf_child(&unit_, &next_) == 0) {}

  std::optional<Dwarf_Die> find(uint64_t address) {
    if (const auto known = ranges_.find(address)) return known;
    // Most are children of the unit, and those can be listed without a look at their own children.
    while (has_next_) {
      Dwarf_Die entry = next_;
      has_next_ = dwarf_siblingof(&entry, &next_) == 0;
      if (dwarf_tag(&entry) != DW_TAG_subprogram) continue;
      ranges_.add(entry);
      if (const auto found = ranges_.find(address)) return found;
    }
    const auto add = [](Dwarf_Die* function, void* index) {
      static_cast<RangeIndex*>(index)->add(*function);
      return int{DWARF_CB_OK};
    };
    if (!std::exchange(has_nested_, true)) dwarf_getfuncs(&unit_, add, &ranges_, 0);
    return ranges_.find(address);
  }

 private:
  Dwarf_Die unit_;
  Dwarf_Die next_{};  // of the unit's children
  bool has_next_;
  bool has_nested_ = false;
  RangeIndex ranges_;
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

std::string source_path(Dwarf_Die& unit, std::string_view name) {
  if (name.empty()) return "";
  const std::filesystem::path directory = text_attribute(unit, DW_AT_comp_dir);
  // A relative build directory is already part of the name.
  return (directory.is_absolute() ? directory / name : name).lexically_normal().string();
}

// What libdw has unpacked; empty if there is no such section. `name` has no dot before it.
Bytes dwarf_section(Dwarf* dwarf, std::string_view name) {
  Elf* elf = dwarf_getelf(dwarf);
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return {};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header{};
    const char* text =
        gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : nullptr;
    const std::string_view title = text ? text : "";
    if (title != fmt::format(".{}", name) && title != fmt::format(".z{}", name)) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data && data->d_buf) return {static_cast<const std::byte*>(data->d_buf), data->d_size};
  }
  return {};
}

bool is_optimised(Dwarf_Die& unit) {
  const std::string_view flags = text_attribute(unit, DW_AT_producer);
  const size_t last = flags.rfind(" -O");
  return last != std::string_view::npos && !flags.substr(last).starts_with(" -O0");
}

void add_lines(Dwarf_Die& unit, std::string_view ending, std::map<std::string, SourceFile>& files) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return;
  const char* last_name = nullptr;
  SourceFile* file = nullptr;
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Line* line = dwarf_onesrcline(lines, i);
    const char* name = dwarf_linesrc(line, nullptr, nullptr);
    if (name && std::exchange(last_name, name) != name) {
      const std::string path = base_name(name) == base_name(ending) ? source_path(unit, name) : "";
      file = path_ends_with(path, ending) ? &files[path] : nullptr;
      if (file) file->path = path;
      if (file) file->optimised = file->optimised || is_optimised(unit);
    }
    int number = 0;
    bool statement = false;
    dwarf_linebeginstatement(line, &statement);
    if (file && statement && dwarf_lineno(line, &number) == 0) file->lines.insert(number);
  }
}

// libdw opens the files that the DWARF names whenever it first needs them, in any query.
class LibdwInfo final : public DebugInfo {
 public:
  LibdwInfo(Dwarf* dwarf, std::optional<User> user)
      : dwarf_(dwarf, &dwarf_end),
        user_(std::move(user)),
        sections_{dwarf_section(dwarf, "debug_line"), dwarf_section(dwarf, "debug_line_str"),
                  dwarf_section(dwarf, "debug_str")} {}

  Dwarf* handle() override { return dwarf_.get(); }

  std::vector<SourceLocation> locate(uint64_t address) override {
    const ActingAs acting(user_);
    auto unit = unit_at(address);
    const auto line = unit ? line_at(*unit, address) : std::nullopt;
    if (!unit || !line) return {};
    const auto location = [&](uint64_t file, int number) {
      return SourceLocation{"", source_path(*unit, lines_.at(unit->addr).file_name(file)), number};
    };
    std::vector<SourceLocation> locations{location(line->file, line->number)};

    const auto function = functions_of(*unit).find(address);
    if (!function) return locations;
    std::vector<Dwarf_Die> calls = inlined_calls(*function, address);
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      locations.back().inlined_function = name_of(*call);
      locations.push_back(
          location(number_attribute(*call, DW_AT_call_file).value_or(UINT64_MAX),
                   static_cast<int>(number_attribute(*call, DW_AT_call_line).value_or(0))));
    }
    return locations;
  }

  std::vector<LineRow> rows(uint64_t start, uint64_t end) override {
    const ActingAs acting(user_);
    auto unit = unit_at(start);
    Dwarf_Lines* lines = nullptr;
    size_t count = 0;
    if (!unit || dwarf_getsrclines(&*unit, &lines, &count) != 0) return {};
    const auto address_at = [&](size_t index) {
      Dwarf_Addr address = 0;
      dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
      return address;
    };
    size_t index = 0;
    for (size_t high = count; index < high;) {
      const size_t middle = index + ((high - index) / 2);
      if (address_at(middle) < start) {
        index = middle + 1;
      } else {
        high = middle;
      }
    }
    std::vector<LineRow> found;
    for (; index < count && address_at(index) < end; ++index) {
      Dwarf_Line* line = dwarf_onesrcline(lines, index);
      const char* file = dwarf_linesrc(line, nullptr, nullptr);
      LineRow row{address_at(index), file ? file : ""};
      bool ends_sequence = false;
      dwarf_lineendsequence(line, &ends_sequence);
      dwarf_lineno(line, &row.line);
      dwarf_linebeginstatement(line, &row.is_statement);
      if (!ends_sequence) found.push_back(row);
    }
    return found;
  }

  uint64_t after_prologue(uint64_t entry) override {
    const ActingAs acting(user_);
    auto unit = unit_at(entry);
    auto function = unit ? functions_of(*unit).find(entry) : std::nullopt;
    if (!unit || !function) return entry;
    Dwarf_Die full = with_split_part(*unit);
    Dwarf_Addr* found = nullptr;
    const int count = is_optimised(full) ? 0 : dwarf_entry_breakpoints(&*function, &found);
    const std::unique_ptr<Dwarf_Addr, decltype(&std::free)> owner(found, &std::free);
    return count > 0 ? *found : entry;
  }

  std::vector<SourceFile> units() override {
    const ActingAs acting(user_);
    std::vector<SourceFile> files;
    for (Dwarf_Die& unit : all_units()) {
      Dwarf_Die full = with_split_part(unit);
      const char* name = dwarf_diename(&full);
      if (name && name[0] != '<')
        files.push_back({source_path(unit, name), is_optimised(full), {}});
    }
    return files;
  }

  std::vector<SourceFile> files_named(std::string_view ending) override {
    const ActingAs acting(user_);
    std::map<std::string, SourceFile> found;
    if (may_name(base_name(ending))) {
      for (Dwarf_Die& unit : all_units()) add_lines(unit, ending, found);
    }
    std::vector<SourceFile> files;
    files.reserve(found.size());
    for (auto& [path, file] : found) files.push_back(std::move(file));
    return files;
  }

  bool may_name(std::string_view name) override {
    // A short name is kept in its entry, and not among the strings.
    constexpr size_t kLongestInPlace = 4;
    // With these sections, names may be in another file.
    if (name.size() <= kLongestInPlace || !dwarf_section(handle(), "gnu_debugaltlink").empty() ||
        !dwarf_section(handle(), "debug_gnu_pubnames").empty())
      return true;
    return std::ranges::any_of(
        std::array{sections_.lines, sections_.line_strings, sections_.strings},
        [&](Bytes section) { return contains(text_of(section), name); });
  }

 private:
  std::vector<Dwarf_Die> all_units() {
    std::vector<Dwarf_Die> units;
    Dwarf_Die unit;
    for (Dwarf_CU* next = nullptr;
         dwarf_get_units(handle(), next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
      check_interrupt();
      if (unit.addr) units.push_back(unit);
    }
    return units;
  }

  static Dwarf_Die with_split_part(Dwarf_Die unit) {
    uint8_t type = 0;
    Dwarf_Die split{};
    dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
    return type == DW_UT_skeleton && split.addr ? split : unit;
  }

  std::optional<Dwarf_Die> unit_at(uint64_t address) {
    Dwarf_Die unit;
    if (dwarf_addrdie(handle(), address, &unit)) return unit;
    // Clang writes no .debug_aranges, which the call above needs.
    if (!std::exchange(units_indexed_, true)) {
      for (const Dwarf_Die& each : all_units()) units_.add(each);
    }
    return units_.find(address);
  }

  std::optional<LineTable::Line> line_at(Dwarf_Die& unit, uint64_t address) try {
    const auto offset = number_attribute(unit, DW_AT_stmt_list);
    if (!offset) return std::nullopt;
    return lines_.try_emplace(unit.addr, sections_, *offset, text_attribute(unit, DW_AT_comp_dir))
        .first->second.at(address);
  } catch (const Error& error) {
    log::failure("read a line table", error);
    return std::nullopt;
  }

  FunctionIndex& functions_of(Dwarf_Die unit) {
    return functions_.try_emplace(unit.addr, with_split_part(unit)).first->second;
  }

  const std::string& name_of(Dwarf_Die& call) {
    const auto [entry, is_new] = names_.try_emplace(declaration_of(call).addr);
    if (is_new) entry->second = qualified_name(call);
    return entry->second;
  }

  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_;
  std::optional<User> user_;
  LineTable::Sections sections_;
  std::map<const void*, LineTable> lines_;  // by unit
  RangeIndex units_;
  bool units_indexed_ = false;
  std::map<const void*, FunctionIndex> functions_;
  std::map<const void*, std::string> names_;
};

}  // namespace

bool path_ends_with(std::string_view path, std::string_view ending) {
  return path == ending || (path.ends_with(ending) && path[path.size() - ending.size() - 1] == '/');
}

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& elf, const std::optional<User>& user) {
  Dwarf* dwarf = dwarf_begin_elf(elf.handle(), DWARF_C_READ, nullptr);
  return dwarf ? std::make_unique<LibdwInfo>(dwarf, user) : nullptr;
}

}  // namespace pyext
