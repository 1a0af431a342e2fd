#include "platform/runtime/link_map.h"

#include <link.h>

#include <bit>
#include <climits>
#include <unordered_set>

#include "support/log.h"

namespace pyext {

LinkMap read_link_map(Memory& memory, Address rendezvous) {
  constexpr size_t kMostLibraries = 100'000;
  LinkMap map;
  std::unordered_set<Address> seen;
  const auto is_new = [&](Address at) {
    return at && seen.size() < kMostLibraries && seen.insert(at).second;
  };
  try {
    while (is_new(rendezvous)) {
      const auto list = memory.read<r_debug>(rendezvous);
      const int state = memory.read<int>(rendezvous + offsetof(r_debug, r_state));
      if (!map.notifier) map.notifier = Address(list.r_brk);
      map.settled = map.settled && state == r_debug::RT_CONSISTENT;
      for (auto at = std::bit_cast<Address>(list.r_map); is_new(at);) {
        const auto link = memory.read<link_map>(at);
        const auto name = std::bit_cast<Address>(link.l_name);
        map.entries.push_back({at, std::bit_cast<Address>(link.l_ld),
                               name ? memory.read_string(name, PATH_MAX) : ""});
        at = std::bit_cast<Address>(link.l_next);
      }
      // From version 2, a pointer follows to the list of the next namespace, as dlmopen() makes.
      rendezvous = list.r_version < 2 ? Address() : memory.read<Address>(rendezvous + sizeof list);
    }
  } catch (const ReadError& error) {
    log::failure("read all of the link map", error);
  }
  return map;
}

}  // namespace pyext
