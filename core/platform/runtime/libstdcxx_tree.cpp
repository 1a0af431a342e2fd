#include "platform/runtime/libstdcxx_tree.h"

#include <unordered_set>

namespace pyext::libstdcxx {

std::vector<Address> Tree::items(Memory& memory, size_t limit) const {
  std::vector<Address> found;
  std::unordered_set<Address> seen;
  for (std::vector ahead{header.parent}; !ahead.empty() && found.size() < limit;) {
    const Address link = ahead.back();
    ahead.pop_back();
    const auto node = link && seen.insert(link).second ? memory.try_read<Node>(link) : std::nullopt;
    if (!node) continue;
    found.push_back(link + sizeof(Node));
    ahead.insert(ahead.end(), {node->right, node->left});
  }
  return found;
}

}  // namespace pyext::libstdcxx
