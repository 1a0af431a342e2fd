#include "inspect/cpython/presence.h"

#include <algorithm>

#include "inspect/cpython/python.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// Every interpreter has this text, since it reads that variable.
constexpr std::string_view kMark = "PYTHONHOME";
constexpr int64_t kSmallestInterpreter = int64_t{1} << 20;
constexpr int64_t kLargestSearch = int64_t{256} << 20;
constexpr size_t kStep = size_t{1} << 16;

// Judges by the library's image in memory. After a system upgrade many processes have a library
// whose file is gone, and they are not all to be suspected.
bool may_hold_interpreter(Target& target, AddressRange image) {
  const int64_t size = image.end - image.start;
  if (size < kSmallestInterpreter) return false;
  std::string buffer(kStep + kMark.size(), '\0');
  for (Address at = image.start; at < image.end; at = at + kStep) {
    check_interrupt();
    const size_t wanted = std::min(buffer.size(), static_cast<size_t>(image.end - at));
    const std::string_view text(
        buffer.data(), target.read(at, std::as_writable_bytes(std::span(buffer).first(wanted))));
    if (at == image.start && !text.starts_with(ELFMAG)) return false;
    if (size > kLargestSearch || contains(text, kMark)) return true;
  }
  return false;
}

}  // namespace

bool has_python(Process& process) {
  if (find_python(process).library) return true;
  for (Library& library : process.libraries().all()) {
    if (library.is_loaded() && !library.is_c_runtime() && !library.binary() &&
        may_hold_interpreter(process.target(), library.range())) {
      throw Error("for {}, {}.", library.path(), library.problem());
    }
  }
  return false;
}

}  // namespace pyext::cpython
