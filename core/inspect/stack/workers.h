#pragma once

#include "inspect/stack/capture.h"

// Ties the workers of native thread pools to the Python threads that they work for.
//
// A pool does not record that in any common way. But a caller waits or takes part while its work is
// done, so it is inside the same library as the worker. It also keeps the description of the work
// on its own stack, to which the worker then holds a pointer.
namespace pyext {

// Whether a thread has no Python frames, and so may work for one that has.
bool may_be_worker(const CapturedThread& thread);

// Makes captures set the `delegated_call` of each worker that is at work, if one caller fits.
void link_workers_in_captures(Process& process, const Library* interpreter,
                              Conventions& conventions);

}  // namespace pyext
