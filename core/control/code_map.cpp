#include "control/code_map.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "control/step_rules.h"
#include "inspect/stack/sites.h"
#include "inspect/symbols/imports.h"
#include "inspect/unwind/frame_rules.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool contains_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

}  // namespace

size_t CodeMap::DebuggersView::read(Address address, std::span<std::byte> out) {
  const std::string bytes = debugger_.read(address, out.size());
  std::memcpy(out.data(), bytes.data(), bytes.size());
  return bytes.size();
}

CodeMap::CodeMap(Host& host)
    : stop_(host.stop()),
      known_(stop_.process().lasting<Known>()),
      view_(host.debugger()),
      sources_(stop_.process().target()),
      glue_libraries_(from_step_rules(&StepRules::glue_libraries)),
      source_folders_(from_step_rules(&StepRules::source_folders)),
      generated_wrappers_(from_step_rules(&StepRules::generated_wrappers)),
      helpers_(from_step_rules(&StepRules::helpers)),
      translated_(from_step_rules(&StepRules::translated_functions)) {}

void CodeMap::name_together(std::span<const Address> addresses) {
  std::map<Library*, std::vector<uint64_t>> by_library;
  for (const Address address : addresses) {
    Library* library =
        known_.functions.contains(address) ? nullptr : process().libraries().at(address);
    if (library && library->binary() && !library->is_c_runtime())
      by_library[library].push_back(library->link_address(address));
  }
  for (auto& [library, wanted] : by_library) {
    std::ranges::sort(wanted);
    library->binary_with_debug_file()->functions_at(wanted);
  }
}

const CodeMap::Function* CodeMap::function_at(Address pc) {
  if (const auto found = known_.functions.find(pc); found != known_.functions.end())
    return found->second ? &*found->second : nullptr;
  Library* library = process().libraries().at(pc);
  if (!library || !library->binary()) return nullptr;
  std::optional<Function>& function = known_.functions[pc];
  const uint64_t address = library->link_address(pc);
  const Symbol symbol = library->binary_with_debug_file()->functions_at({&address, 1}).front();
  const Address start = library->load_address(symbol.value);
  std::optional<AddressRange> range = AddressRange{start, start + symbol.size};
  if (symbol.name.empty() || symbol.size == 0) range = function_around(pc, *library);
  if (!range) return nullptr;
  function = {*range, library, {}, contains(symbol.name, ".cold")};
  function->site.module = library->path();
  name_site(function->site, demangle(symbol.name), *library, interpreter(), conventions_);
  return &*function;
}

const CodeMap::Function* CodeMap::function_starting_at(Address pc) {
  const Function* function = function_at(pc);
  return function && function->range.start == pc && !function->is_fragment ? function : nullptr;
}

Flow CodeMap::flow_at(Address pc, std::optional<Registers> thread) {
  if (!thread) thread.emplace(process().architecture());
  thread->set_pc(pc);
  Flow flow = process().architecture().flow_at(code_, *thread);
  if (flow.kind == Flow::Kind::kCall || flow.kind == Flow::Kind::kJump)
    flow.target = past_lazy_binding(process(), flow.target);
  return flow;
}

std::span<const LineRow> CodeMap::rows(const Function& function) {
  if (function.site.glue == kInterpreterGlue || function.site.glue == kRuntimeGlue ||
      is_glue_library(function.site.module))
    return {};
  const auto [entry, is_new] = known_.rows.try_emplace(function.range.start);
  Library& library = *function.library;
  if (DebugInfo* dwarf = is_new ? library.binary()->debug_info() : nullptr) {
    entry->second = dwarf->rows(library.link_address(function.range.start),
                                library.link_address(function.range.end));
    for (LineRow& row : entry->second) row.address = library.load_address(row.address).value();
  }
  return entry->second;
}

bool CodeMap::is_all_library_source(const Function& function) {
  const char* last = nullptr;
  return std::ranges::all_of(rows(function), [&](const LineRow& row) {
    return std::exchange(last, row.file.data()) == row.file.data() || is_library_source(row.file);
  });
}

int CodeMap::opening_line(const Function& function) {
  const std::vector<Site> sites =
      locate_site(function.site, function.range.start, *function.library, interpreter(),
                  conventions_, sources_);
  return sites.empty() ? 0 : sites.back().line;
}

const Position& CodeMap::position(Address pc) {
  const auto [entry, is_new] = known_.positions.try_emplace(pc);
  const Function* function = is_new ? function_at(pc) : nullptr;
  if (!function || !has_lines(*function)) return entry->second;
  const std::vector<Site> sites =
      locate_site(function->site, pc, *function->library, interpreter(), conventions_, sources_);
  for (const Site& site : sites | std::views::reverse) {
    if (site.line == 0 || !is_users(site)) continue;
    if (is_translated(site) && site.line == opening_line(*function)) continue;
    entry->second.push_back({site.function, site.file, site.line});
  }
  return entry->second;
}

Address CodeMap::after_prologue(const Function& function) {
  const Address entry = function.range.start;
  if (!has_lines(function)) return entry;
  Library& library = *function.library;
  const Address body = library.load_address(
      library.binary()->debug_info()->after_prologue(library.link_address(entry)));
  if (body != entry) return body;
  // Optimised code has no such mark. Its opening line is passed as long as no way can branch off.
  const int opening = rows(function).front().line;
  for (Address pc = entry; function.range.contains(pc);) {
    const Position& here = position(pc);
    if (!here.empty() && here.front().line != opening) return pc;
    const Flow flow = flow_at(pc);
    if (flow.kind != Flow::Kind::kNext) break;
    pc = flow.next;
  }
  return entry;
}

bool CodeMap::is_glue_library(std::string_view path) const {
  return contains_any(path, glue_libraries_);
}

bool CodeMap::is_library_source(std::string_view file) const {
  return contains_any(file, source_folders_);
}

bool CodeMap::is_users(const Site& site) const {
  if (!site.glue.empty() || site.wraps_namesake || is_glue_library(site.module) ||
      contains_any(site.function, generated_wrappers_))
    return false;
  return site.file.empty() ? !starts_with_any(site.function, helpers_)
                           : !is_library_source(site.file);
}

bool CodeMap::is_translated(const Site& site) const {
  return starts_with_any(site.symbol, translated_);
}

std::string CodeMap::source_of(const Site& site) {
  return site.source.empty() && site.line > 0 ? sources_.line(site.file, site.line) : site.source;
}

}  // namespace pyext::control
