#include "inspect/diagnose/ranks/verdict.h"

namespace pyext::diagnose {

class RankTable {};
JobVerdict::JobVerdict(double hang_seconds) : hang_seconds_(hang_seconds) {}
JobVerdict::~JobVerdict() = default;
void JobVerdict::add(const ProcessStacks& /*process*/) {}
std::vector<RankFinding> JobVerdict::findings() const { return {}; }

}  // namespace pyext::diagnose
