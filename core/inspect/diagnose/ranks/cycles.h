#pragma once

#include <vector>

#include "inspect/diagnose/ranks/rank_waits.h"
#include "inspect/diagnose/ranks/verdict.h"

namespace pyext::diagnose::ranks {

// Ranks that wait for each other, across groups or in sends and receives.
std::vector<RankFinding> describe_cycles(const Job& job, const RankWaits& waits,
                                         double hang_seconds);

}  // namespace pyext::diagnose::ranks
