#include "platform/runtime/link_map.h"

#include <link.h>

#include <bit>
#include <climits>
#include <unordered_set>

#include "support/log.h"

namespace pyext {

LinkMap read_link_map(Memory& memory, Address rendezvous) {
  constexpr size_t kMostLibraries = 100'000;
  const auto state = memory.try_read<int>(rendezvous + offsetof(r_debug, r_state));
  const auto first = memory.try_read<Address>(rendezvous + offsetof(r_debug, r_map));
  if (!state || !first) return {};
  LinkMap map{state == r_debug::RT_CONSISTENT, {}};
  std::unordered_set<Address> seen;
  try {
    for (Address at = *first; at && seen.size() < kMostLibraries && seen.insert(at).second;) {
      const auto link = memory.read<link_map>(at);
      const auto name = std::bit_cast<Address>(link.l_name);
      map.entries.push_back(
          {at, std::bit_cast<Address>(link.l_ld), name ? memory.read_string(name, PATH_MAX) : ""});
      at = std::bit_cast<Address>(link.l_next);
    }
  } catch (const ReadError& error) {
    log::failure("read all of the link map", error);
  }
  return map;
}

}  // namespace pyext
