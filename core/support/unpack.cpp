#include "support/unpack.h"

#include <unistd.h>

#include <cerrno>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/plugin.h"

namespace pyext {
namespace {

constexpr size_t kBlockSize = size_t{1} << 17;

}  // namespace

void unpack(const ReadBlock& input, const VisitFile& visit) {
  static auto* const kUnpack =
      load_plugin<decltype(unpack)>("pyext_unpacker.so", "pyext_unpack", "libarchive");
  kUnpack(input, visit);
}

void pack(const std::vector<FileToPack>& files,
          const std::function<void(std::string_view)>& write) {
  static auto* const kPack =
      load_plugin<decltype(pack)>("pyext_unpacker.so", "pyext_pack", "libarchive");
  kPack(files, write);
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
