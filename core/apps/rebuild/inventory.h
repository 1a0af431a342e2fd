#pragma once

#include <string>

namespace pyext::rebuild {

struct InventoryOptions {
  bool json = false;
  bool all = false;  // or else long lists are cut
};

// `pyext debuginfo --inspect`: which sources and kernels of a library have debug info. Throws an
// Error if it is no library.
std::string inventory_of(const std::string& path, const InventoryOptions& options);

}  // namespace pyext::rebuild
