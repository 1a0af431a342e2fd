#include "inspect/cpython/collector.h"

#include <array>

#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

// A node is the next and the previous node, the latter with flags in its low bits. The object
// follows its node, which 3.7 pads to 24 or 32 bytes.
bool is_first_node(const Python& python, Address head, Address node) {
  constexpr uint64_t kFlags = 3;
  const auto links = python.memory.try_read<std::array<uint64_t, 2>>(node);
  if (!links || Address((*links)[1] & ~kFlags) != head) return false;
  for (const uint64_t node_size : {16U, 24U, 32U}) {
    try {
      const Object type = type_of(python, Object(node + node_size));
      if (has_type_flag(python, type, python.layout.type_flag.is_type)) return true;
    } catch (const ReadError& error) {
      log::trace("no object follows a list node at one distance: {}", error.what());
    }
  }
  return false;
}

}  // namespace

bool holds_collector_list(const Python& python, AddressRange frame) {
  constexpr int64_t kLargestFrame = 4096;
  if (frame.end - frame.start > kLargestFrame) return false;
  for (Address head = frame.start; head < frame.end; head = head + sizeof(Address)) {
    const Address node = python.memory.try_read<Address>(head).value_or(Address());
    if (node && !frame.contains(node) && is_first_node(python, head, node)) return true;
  }
  return false;
}

}  // namespace pyext::cpython
