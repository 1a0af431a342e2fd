// Flags: -D_GLIBCXX_USE_CXX11_ABI=0
#include <string>

namespace scan {
size_t add_option(const std::string& name) {
  return name.size();
}
}  // namespace scan
