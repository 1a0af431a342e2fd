#pragma once

#include "support/file.h"

namespace pyext {

struct Unpacked {
  File file;
  bool damaged = false;  // so even what came out may be wrong
};

// Returns the file itself unless it is packed. A packed core is written to a nameless file in
// TMPDIR, up to the point where it is cut short or damaged. Throws an Error if the packed content
// does not start as a core does, exceeds PYEXT_UNPACK_LIMIT, or would fill the disk.
Unpacked unpack_core(File file);

}  // namespace pyext
