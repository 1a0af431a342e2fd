#include "control/function_traps.h"

#include "inspect/symbols/loader.h"

namespace pyext::control {

void FunctionTraps::update(Process& process) {
  const LinkMap map = read_link_map(process);
  if (!map.settled) return;
  auto before = std::exchange(libraries_, {});
  for (const LinkEntry& entry : map.entries) {
    Library* library = process.libraries().at(entry.dynamic);
    if (!library) continue;
    const std::pair key(library->range().start, std::string(library->path()));
    if (libraries_.insert(before.extract(key)).inserted) continue;
    auto& entries = libraries_[key];
    for (const std::string_view symbol : library->is_c_runtime() ? c_runtime_symbols_ : symbols_) {
      if (const auto address = library->find(symbol)) entries[*address] = symbol;
    }
  }
}

void FunctionTraps::add_addresses(std::vector<Address>& out) const {
  for (const auto& [library, entries] : libraries_) {
    for (const auto& [address, symbol] : entries) out.push_back(address);
  }
}

std::string_view FunctionTraps::symbol_at(Address address) const {
  for (const auto& [library, entries] : libraries_) {
    if (const auto found = entries.find(address); found != entries.end()) return found->second;
  }
  return {};
}

}  // namespace pyext::control
