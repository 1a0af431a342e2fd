#include "inspect/tensor/instruction_set.h"

#include <vector>

namespace pyext::tensor {
namespace {

// These checks include whether the kernel saves the wider registers.
std::vector<InstructionSet> detect_instruction_sets() {
  std::vector sets{InstructionSet::kBaseline};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(InstructionSet::kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(InstructionSet::kAvx512);
  }
#endif
  return sets;
}

}  // namespace

std::span<const InstructionSet> supported_instruction_sets() {
  static const std::vector<InstructionSet> sets = detect_instruction_sets();
  return sets;
}

}  // namespace pyext::tensor
