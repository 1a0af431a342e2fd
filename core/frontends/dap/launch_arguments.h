#pragma once

#include "frontends/dap/job.h"
#include "frontends/dap/protocol.h"

namespace pyext::dap {

// All but its streams. Throws an Error that names the key that is wrong. It changes this process's
// working folder and PATH to the job's, since those decide what "python" means.
Job job_of(const Json& arguments, Environment environment);

}  // namespace pyext::dap
