#include "support/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "support/error.h"
#include "support/file.h"

namespace pyext {
namespace {

Descriptor open_probe() {
  return Descriptor(::open("/", O_PATH | O_CLOEXEC));
}

}  // namespace

bool descriptors_are_scarce() {
  // Each open library is also mapped, and the kernel limits the number of mappings.
  constexpr rlim_t kMostKept = 4096;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  // A new descriptor has the lowest free number, so all below it are in use.
  const Descriptor probe = open_probe();
  return !probe || std::cmp_greater_equal(probe.get(), std::min(limit.rlim_cur / 2, kMostKept));
}

void require_descriptors(int count) {
  std::vector<Descriptor> probes;
  for (int i = 0; i < count; ++i) {
    if (probes.emplace_back(open_probe())) continue;
    throw Error("pyext cannot open {} more files: {}. Allow more with `ulimit -n`.", count,
                errno_text(errno));
  }
}

}  // namespace pyext
