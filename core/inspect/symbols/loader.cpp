#include "inspect/symbols/loader.h"

#include <link.h>

#include <algorithm>

namespace pyext {

namespace {

constexpr uint64_t kLargestDynamicSection = 64 << 10;

struct LinkEntries {
  std::map<const Library*, Address> by_library;
};

// The loader writes the address of its list into the program's dynamic section.
std::optional<Address> rendezvous_in(Library& library, Memory& memory) {
  if (!library.is_loaded() || library.is_c_runtime() || !library.binary()) return std::nullopt;
  for (const Elf64_Phdr& segment : library.binary()->elf().segments()) {
    if (segment.p_type != PT_DYNAMIC) continue;
    Address at = library.load_address(segment.p_vaddr);
    for (const Address end = at + std::min(segment.p_memsz, kLargestDynamicSection); at < end;
         at = at + sizeof(Elf64_Dyn)) {
      const auto entry = memory.try_read<Elf64_Dyn>(at);
      if (!entry || entry->d_tag == DT_NULL) break;
      if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr != 0) return Address(entry->d_un.d_ptr);
    }
  }
  return std::nullopt;
}

// Null if the loader does not list the library.
Address link_entry_of(Process& process, const Library& library) {
  // The list is long, and each of its entries lies on another page.
  Address& known = process.lasting<LinkEntries>().by_library[&library];
  const auto is_its = [&](Address dynamic) { return process.libraries().at(dynamic) == &library; };
  const auto dynamic =
      known ? process.memory().try_read<Address>(known + offsetof(link_map, l_ld)) : std::nullopt;
  if (dynamic && is_its(*dynamic)) return known;
  known = {};
  for (const LinkEntry& entry : read_link_map(process).entries) {
    if (is_its(entry.dynamic)) known = entry.address;
  }
  return known;
}

}  // namespace

std::optional<Address> find_in_c_runtime(Process& process, std::string_view symbol,
                                         bool local_too) {
  for (Library& library : process.libraries().all()) {
    if (!library.is_c_runtime() || !library.is_loaded()) continue;
    if (auto found = local_too ? library.find(symbol) : library.find_exported(symbol)) return found;
  }
  return std::nullopt;
}

LinkMap read_link_map(Process& process) {
  auto rendezvous = find_in_c_runtime(process, "_r_debug");  // Only glibc exports that name.
  for (Library& library : process.libraries().all()) {
    if (!rendezvous) rendezvous = rendezvous_in(library, process.memory());
  }
  return rendezvous ? read_link_map(process.memory(), *rendezvous) : LinkMap{};
}

std::map<std::string, std::string> read_environment(Process& process, std::string* problem) {
  constexpr size_t kMostVariables = 10'000;
  Memory& memory = process.memory();
  Address list = memory.try_read<Address>(find_in_c_runtime(process, "environ").value_or(Address()))
                     .value_or(Address());
  // A program that uses the variable itself has the copy that counts, and libc's stays null.
  for (Library& library : process.libraries().all()) {
    if (list) break;
    const auto own = library.is_loaded() ? library.find_exported("environ") : std::nullopt;
    if (own) list = memory.try_read<Address>(*own).value_or(Address());
  }
  std::map<std::string, std::string> variables;
  for (size_t i = 0; list && i < kMostVariables; ++i) {
    Address entry;
    try {
      entry = memory.read<Address>(list + (i * kWord));
      if (!entry) break;
      const std::string text = memory.read_string(entry, 4096);
      const size_t equals = text.find('=');
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    } catch (const ReadError& error) {
      if (problem) *problem = error.what();
      if (!entry) break;
    }
  }
  return variables;
}

ThreadLocals::ThreadLocals(Process& process, Library& library) : runtime_(process.c_runtime()) {
  if (!library.binary()) return;
  for (const Elf64_Phdr& segment : library.binary()->elf().segments()) {
    if (segment.p_type == PT_TLS) size_ = segment.p_memsz;
  }
  link_map_ = link_entry_of(process, library);
}

AddressRange ThreadLocals::block(const Registers& registers) const {
  const Address start = link_map_ ? runtime_.thread_local_block(registers, link_map_) : Address();
  return start ? AddressRange{start, start + size_} : AddressRange{};
}

}  // namespace pyext
