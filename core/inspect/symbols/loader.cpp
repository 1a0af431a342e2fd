#include "inspect/symbols/loader.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "support/log.h"

namespace pyext {
namespace {

constexpr size_t kMostLibraries = 100'000;

// The public parts of <link.h>'s r_debug and link_map.
struct Rendezvous {
  int version;
  Address first;
  Address breakpoint;
  int state;
};
struct Link {
  Address bias;
  Address name;
  Address dynamic;
  Address next;
};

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
  Memory& memory = process.memory();
  const auto address = find_in_c_runtime(process, "_r_debug");
  const auto rendezvous = address ? memory.try_read<Rendezvous>(*address) : std::nullopt;
  if (!rendezvous) return {};
  LinkMap map{rendezvous->state == 0, {}};
  std::unordered_set<Address> seen;
  try {
    for (Address at = rendezvous->first;
         at && seen.size() < kMostLibraries && seen.insert(at).second;) {
      const auto link = memory.read<Link>(at);
      map.entries.push_back(
          {at, link.dynamic, link.name ? memory.read_string(link.name, 4096) : ""});
      at = link.next;
    }
  } catch (const ReadError& error) {
    log::failure("read all of the link map", error);
  }
  return map;
}

std::optional<uint64_t> described_offset(Process& process, std::string_view symbol) {
  auto address = find_in_c_runtime(process, symbol, false);
  if (!address) address = find_in_c_runtime(process, symbol, true);  // before glibc 2.34
  // The field's bits, a count, and its offset.
  const auto field =
      process.memory().try_read<std::array<uint32_t, 3>>(address.value_or(Address()));
  if (!field) return std::nullopt;
  return (*field)[2];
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

ThreadLocals::ThreadLocals(Process& process, Library& library) : memory_(process.memory()) {
  const auto offset = described_offset(process, "_thread_db_link_map_l_tls_modid");
  if (!offset || !library.binary()) return;
  for (const Elf64_Phdr& segment : library.binary()->elf().segments()) {
    if (segment.p_type == PT_TLS) size_ = segment.p_memsz;
  }
  for (const LinkEntry& entry : read_link_map(process).entries) {
    if (library.range().contains(entry.dynamic)) {
      module_id_ = memory_.try_read<uint64_t>(entry.address + *offset).value_or(0);
    }
  }
}

// A thread's table has two words for each module, and its length before the first.
AddressRange ThreadLocals::block(const Registers& registers) const {
  const auto thread = registers.get(arch::kThreadPointer);
  if (!thread || module_id_ == 0) return {};
  const auto word = [&](Address at) { return memory_.try_read<Address>(at).value_or(Address()); };
  const Address table = word(*thread + (arch::kElfMachine == EM_X86_64 ? kWord : 0));
  if (word(table - (2 * kWord)).value() < module_id_) return {};
  const Address start = word(table + (2 * kWord * module_id_));
  if (!start || start.value() == UINT64_MAX) return {};
  return {start, start + size_};
}

}  // namespace pyext
