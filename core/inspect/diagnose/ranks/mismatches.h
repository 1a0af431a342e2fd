#pragma once

#include <vector>

#include "inspect/diagnose/ranks/rank_waits.h"
#include "inspect/diagnose/ranks/verdict.h"

// Ranks that have issued different things under one number of one group. What a rank has issued
// never changes, so this is certain however far apart in time the ranks were read.
namespace pyext::diagnose::ranks {

struct Mismatch {
  struct Side {
    const Call* call = nullptr;
    const History* history = nullptr;  // of one of the ranks
    std::vector<const Rank*> ranks;
  };

  const Group* group = nullptr;
  std::optional<uint64_t> sequence;  // nothing for a send and its receive
  std::string_view differs;          // "collective", "dtype", "size" or "root"
  std::vector<Side> sides;           // the smallest first
  bool is_pending = false;           // on some rank
};

// At most one for each group: the first that is pending, or else the first that has finished.
std::vector<Mismatch> find_mismatches(const Job& job);

RankFinding describe_mismatch(const Mismatch& mismatch, const Job& job, const RankWaits& waits);

}  // namespace pyext::diagnose::ranks
