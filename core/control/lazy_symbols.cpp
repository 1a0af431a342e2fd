#include "control/lazy_symbols.h"

#include <algorithm>
#include <array>

#include "inspect/stack/capture.h"
#include "inspect/symbols/jit_objects.h"
#include "inspect/symbols/location.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kFewSymbols = 10'000;
constexpr uint64_t kLittleDwarf = uint64_t{16} << 20;

// For threads, for stepping over longjmp and exceptions, for python-gdb.py.
constexpr auto kAlwaysRead =
    std::to_array<std::string_view>({"libgcc_s", "libstdc++", "libpython"});

std::pair<Address, std::string> key_of(const Library& library) {
  return {library.range().start, std::string(library.path())};
}

// A library that pyext cannot open is left to the debugger.
bool may_hold_any(Library& library, const std::vector<Location>& locations) {
  check_interrupt_now();
  Binary* binary =
      locations.empty() || !library.has_file() ? nullptr : library.binary_with_debug_file();
  return std::ranges::any_of(
      locations, [&](const Location& each) { return !binary || may_hold(*binary, each); });
}

// Some milliseconds' work for a debugger.
bool is_small(Library& library) {
  const Binary* binary = library.binary_with_debug_file();
  if (!binary) return true;
  const ElfFile* dwarf = binary->dwarf_file();
  const Elf64_Shdr* entries = dwarf ? dwarf->section(".debug_info") : nullptr;
  return binary->fullest_table().size() < kFewSymbols &&
         (!entries || entries->sh_size < kLittleDwarf);
}

// Of the breakpoints with numbers above `after`.
std::vector<Location> wanted_locations(const std::vector<Breakpoint>& breakpoints, int after) {
  std::vector<Location> locations;
  for (const Breakpoint& breakpoint : breakpoints) {
    const std::string& text = breakpoint.location;
    // An address, or a line of the current file, needs no other library.
    if (breakpoint.number <= after || text.starts_with("*0x") || parse_signed(text)) continue;
    locations.push_back(
        Location::parse(text.empty() ? "__cxa_throw" : text));  // `catch throw` has none
  }
  return locations;
}

}  // namespace

size_t LazySymbols::read(const std::vector<Library*>& libraries, Host& host) {
  std::set<const Library*> replaced;
  Process& process = host.stop().process();
  for (const Arrival& each :
       libraries.empty() ? std::vector<Arrival>() : Arrivals::present(process)) {
    // The debugger needs the C library for its own work, right or wrong.
    if (std::ranges::count(libraries, each.library) > 0 && !each.library->is_c_runtime() &&
        is_replaced(each, process))
      replaced.insert(each.library);
  }
  std::vector<Address> addresses;
  for (Library* library : libraries) {
    if (read_.contains(key_of(*library)) || replaced.contains(library)) continue;
    const Elf64_Shdr* code =
        library->binary() ? library->binary()->elf().section(".text") : nullptr;
    addresses.push_back(code ? library->load_address(code->sh_addr) : library->range().start);
  }
  if (!addresses.empty()) host.debugger().read_symbols(addresses);
  for (const Library* library : libraries) read_.insert(key_of(*library));
  return addresses.size();
}

std::vector<Library*> LazySymbols::unread(Host& host) const {
  std::vector<Library*> libraries;
  for (const Arrival& each : Arrivals::present(host.stop().process())) {
    if (!read_.contains(key_of(*each.library))) libraries.push_back(each.library);
  }
  return libraries;
}

// gdb warns if it reads symbols while it stands at a breakpoint of several locations. So what is
// cheap is read as soon as a breakpoint can be hit.
size_t LazySymbols::read_small_ones(Host& host) {
  if (std::ranges::none_of(host.debugger().breakpoints(), &Breakpoint::bound)) return 0;
  std::vector<Library*> small = unread(host);
  std::erase_if(small, [](Library* library) { return !is_small(*library); });
  return read(small, host);
}

size_t LazySymbols::for_arrivals(const std::vector<Arrival>& arrivals, Host& host) {
  if (arrivals.empty()) return 0;
  const std::vector<Location> locations = wanted_locations(host.debugger().breakpoints(), 0);
  std::vector<std::string_view> at_once = from_all_packs(&Knowledge::libraries_read_at_once);
  at_once.insert(at_once.end(), kAlwaysRead.begin(), kAlwaysRead.end());
  std::vector<Library*> needed;
  for (const auto& [name, library] : arrivals) {
    read_.erase(key_of(*library));  // The debugger forgets a library that is unloaded.
    if (library->is_c_runtime() || starts_with_any(library->name(), at_once) ||
        may_hold_any(*library, locations)) {
      needed.push_back(library);
    }
  }
  const size_t count = read(needed, host);
  return count + read_small_ones(host);
}

size_t LazySymbols::for_new_breakpoints(Host& host) {
  const std::vector<Breakpoint> breakpoints = host.debugger().breakpoints();
  const std::vector<Location> locations = wanted_locations(breakpoints, last_breakpoint_);
  if (locations.empty() || !host.has_process()) return 0;
  std::vector<Library*> needed = unread(host);
  std::erase_if(needed, [&](Library* library) { return !may_hold_any(*library, locations); });
  const size_t count = read(needed, host);
  last_breakpoint_ = std::ranges::max(breakpoints, {}, &Breakpoint::number).number;
  return count + read_small_ones(host);
}

size_t LazySymbols::for_stacks(Host& host, bool all_threads) {
  std::vector<Library*> needed = unread(host);
  if (read_.empty() && needed.empty()) return 0;
  Process& process = host.stop().process();
  JitObjects jit_objects(process);
  std::map<Address, std::string_view> generated;
  std::set<const Library*> on_stack;
  for (const CapturedThread& thread :
       capture(process, {}, {}, all_threads ? std::nullopt : std::optional(host.selected_thread()))
           .threads) {
    for (const NativeFrame& frame : thread.native.frames) {
      const Address pc = frame.instruction();
      const Library* library = process.libraries().at(pc);
      on_stack.insert(library);
      if (library || !process.memory().try_read<char>(pc)) continue;
      if (const JitObjects::Object* object = jit_objects.at(pc))
        generated.emplace(pc, text_of(object->binary->elf().bytes()));
    }
  }
  gave_generated_ = gave_generated_ || !generated.empty();
  if (gave_generated_) host.debugger().read_generated_symbols(generated, !all_threads);
  std::erase_if(needed, [&](Library* library) { return !on_stack.contains(library); });
  return read(needed, host);
}

size_t LazySymbols::for_own_stop(Host& host) {
  Process& process = host.stop().process();
  Library* library =
      process.libraries().at(process.target().registers(host.selected_thread()).pc());
  if (!library || read_.contains(key_of(*library))) return 0;
  const Binary* binary = library->binary_with_debug_file();
  return is_small(*library) || binary->dwarf_file() ? read({library}, host) : 0;
}

size_t LazySymbols::for_frames(std::span<const Frame> frames, Host& host) {
  std::set<Library*> needed;
  for (const Frame& frame : frames) {
    Library* library = host.stop().process().libraries().at(frame.pc);
    if (library && !read_.contains(key_of(*library))) needed.insert(library);
  }
  return read({needed.begin(), needed.end()}, host);
}

size_t LazySymbols::for_name(const std::string& name, Host& host) {
  const Location location =
      contains(name, ".") && !contains(name, ":") ? Location{name} : Location::parse(name);
  const auto named = [&](const Library* library) {
    return library_matches(name, std::string(library->path()));
  };
  const bool is_library =
      std::ranges::any_of(Arrivals::present(host.stop().process()), named, &Arrival::library);
  std::vector<Library*> needed = unread(host);
  std::erase_if(needed, [&](Library* library) {
    return is_library ? !named(library)
                      : !location.is_known() || !may_hold_any(*library, {location});
  });
  return read(needed, host);
}

size_t LazySymbols::for_all(Host& host) {
  return read(unread(host), host);
}

}  // namespace pyext::control
