#pragma once

#include <string>
#include <vector>

#include "inspect/diagnose/ranks/rank_waits.h"

// A cycle has no first cause in itself. But all ranks run one program, so the wait that is furthest
// behind is where they parted, and the majority shows what that program is.
namespace pyext::diagnose::ranks {

// One meeting of a cycle, with those of its ranks that are in the cycle.
struct Link {
  const Meeting* meeting = nullptr;
  std::vector<const Waiter*> waiters;  // never empty
  std::vector<const Rank*> missing;
};

// The one that is furthest behind comes first, and among those the one with the most waiters.
std::vector<Link> links_of(const RankWaits::Cycle& cycle);

struct Suspicion {
  std::vector<const Rank*> ranks;  // none if nothing sets any apart
  std::string reason;              // completes "The likely cause is that"
  const Link* link = nullptr;      // where the ranks parted
  const SourcePlace* place = nullptr;
  const Group* wrong_group = nullptr;
};

Suspicion find_suspects(const std::vector<Link>& links, const Job& job);

}  // namespace pyext::diagnose::ranks
