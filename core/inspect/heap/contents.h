#pragma once

#include "inspect/heap/holders.h"

namespace pyext::heap {

// Says what each holder mostly holds: "60 tensors", "20,000 dict objects".
void add_contents(const Partition& partition, std::vector<Holder>& holders);

}  // namespace pyext::heap
