#pragma once

#include "control/transaction.h"
#include "inspect/cpython/python.h"

namespace pyext::control {

// Does what Py_AddPendingCall does, by writing to memory alone: the interpreter calls `function`
// when it next checks for signals, which even a loop of pure Python does. Before 3.12 only the main
// thread makes such calls. All threads must stand still.
//
// Returns false, having changed nothing, if the queue is in use or is not what the layout says.
bool queue_pending_call(const cpython::Python& python, Address function, Transaction& change);

// Before 3.9, a call that waits for a blocked main thread slows all the other threads meanwhile.
inline bool pending_call_waits_for_free(const cpython::Python& python) {
  return python.layout.minor >= 9;
}

}  // namespace pyext::control
