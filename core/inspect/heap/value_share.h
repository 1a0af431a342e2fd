#pragma once

#include "inspect/heap/forest.h"

namespace pyext::heap {

// What a value holds alone on one device, and with whom it shares the rest. `value` and `others`
// are as forest_of_value() and forest_without() give them.
ValueSurvey::Share share_on(const Graph& graph, const Forest& value, const Forest& others,
                            uint32_t device);

// Adds a note if a share rests on a reference whose owner pyext cannot see.
void note_unknown_sharers(ValueSurvey& survey);

}  // namespace pyext::heap
