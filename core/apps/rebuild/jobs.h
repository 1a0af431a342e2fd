#pragma once

#include <string_view>
#include <vector>

#include "apps/rebuild/plan.h"
#include "apps/rebuild/rebuild.h"

namespace pyext::rebuild {

// "-g -O0".
std::string_view flags_of(const std::string& source, Mode mode);

// Runs the jobs in order, and says so. The sources that are `asked` for are always compiled, and
// the others only if no object of theirs serves. Throws an Error at the first failure.
void run_jobs(const std::vector<Job>& jobs, const Sources& asked, bool dry_run, const Print& print);

}  // namespace pyext::rebuild
