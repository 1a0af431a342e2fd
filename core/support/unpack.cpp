#include "support/unpack.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>

#include "support/error.h"
#include "support/interrupt.h"

namespace pyext {
namespace {

constexpr size_t kBlockSize = size_t{1} << 17;

decltype(&unpack) load_plugin() {
  // The loader finds it beside this library, through the run path.
  void* plugin = ::dlopen("pyext_unpacker.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin ? ::dlsym(plugin, "pyext_unpack") : nullptr;
  if (!entry)
    throw Error("cannot load libarchive: {}. Install it, or install pyext again.", ::dlerror());
  return reinterpret_cast<decltype(&unpack)>(entry);
}

}  // namespace

void unpack(const ReadBlock& input, const VisitFile& visit) {
  static const auto kUnpack = load_plugin();
  kUnpack(input, visit);
}

ReadBlock blocks_of(int descriptor) {
  return [descriptor, buffer = std::string(kBlockSize, '\0')]() mutable {
    check_interrupt_now();
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor, buffer.data(), buffer.size()));
    if (count < 0) throw Error(errno_text(errno));
    return std::string_view(buffer.data(), static_cast<size_t>(count));
  };
}

}  // namespace pyext
