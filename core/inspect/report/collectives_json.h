#pragma once

#include "inspect/report/json.h"
#include "inspect/report/json_tree.h"
#include "inspect/stack/collectives.h"
#include "inspect/stack/stack.h"

// A process's part in a distributed job, as docs/json.md describes it.
namespace pyext {

json::Json process_group_json(const ProcessGroup& group);

// Adds "job", "task", "groups", "rendezvous", "awaited_worker" and "how_to_record".
void add_job_keys(json::Json& process, const JobRole& role);

// From the keys above, and those of the rank and its collective. Throws an Error that names a key
// whose value does not fit.
JobRole role_from_json(const json::Node& process);

}  // namespace pyext
