#pragma once

#include "inspect/tensor/instruction_set.h"
#include "inspect/tensor/statistics.h"

namespace pyext::tensor {

struct MeasureOptions {
  Sampling sampling = Sampling::kForHistogram;
  bool only_counts = false;  // which is faster; min, max, mean and squares are then not meaningful
  InstructionSet instructions = best_instruction_set();
};

// measure(), with more choices.
Statistics measure_with(const MeasureOptions& options, Memory& memory, const View& view,
                        const Progress& progress = {});

}  // namespace pyext::tensor
