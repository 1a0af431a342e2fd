#pragma once

#include <string>

#include "inspect/diagnose/ranks/rank_waits.h"

// The sentences of the findings about absent ranks.
namespace pyext::diagnose::ranks {

// "stopped by a signal".
std::string_view stop_text(Suspension suspension);
// A sentence that says which process the worker is, and what it does.
std::string worker_text(const Worker& worker);
// Completes "rank 2 has": "not arrived in all_reduce #4 of the default group".
std::string absence_text(const Meeting& meeting);
// Why a rank that seems to wait for nobody may do so after all. Empty if there is no such reason.
std::string hidden_wait_text(const Rank& rank);
// A sentence on who waits in the meeting, and for how long, without its capital.
std::string wait_text(const Meeting& meeting);

}  // namespace pyext::diagnose::ranks
