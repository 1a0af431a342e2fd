#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

// Compiles a loop once for each set of vector instructions, and chooses among them at run time:
//
//   return run_with(best_instruction_set(), [&](auto width) { return sum_of<width()>(bytes); });
//
// The lambda, and all that it calls, is inlined into a function that may use those instructions.
// `width()` is the size of their vectors in bytes, which only code with explicit vectors needs.
namespace pyext::tensor {

// The baseline is what the compiler may assume: SSE2 on x86-64, and NEON on aarch64.
enum class InstructionSet : uint8_t { kBaseline, kAvx2, kAvx512 };

// Those that this processor has, from the baseline to the best.
std::span<const InstructionSet> supported_instruction_sets();

inline InstructionSet best_instruction_set() {
  return supported_instruction_sets().back();
}

// At -O2, GCC does not vectorize a loop of unknown length.
#ifdef __clang__
#define PYEXT_VECTORIZED gnu::flatten
#else
#define PYEXT_VECTORIZED gnu::flatten, gnu::optimize("O3")
#endif

template <class Loop>
[[PYEXT_VECTORIZED]] auto run_with_baseline(const Loop& loop) {
  return loop(std::integral_constant<size_t, 16>());
}

#ifdef __x86_64__
template <class Loop>
[[PYEXT_VECTORIZED, gnu::target("avx2,fma")]] auto run_with_avx2(const Loop& loop) {
  return loop(std::integral_constant<size_t, 32>());
}

template <class Loop>
[[PYEXT_VECTORIZED, gnu::target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]] auto
run_with_avx512(const Loop& loop) {
  return loop(std::integral_constant<size_t, 64>());
}
#endif

#undef PYEXT_VECTORIZED

template <class Loop>
auto run_with([[maybe_unused]] InstructionSet instructions, const Loop& loop) {
#ifdef __x86_64__
  if (instructions == InstructionSet::kAvx512) return run_with_avx512(loop);
  if (instructions == InstructionSet::kAvx2) return run_with_avx2(loop);
#endif
  return run_with_baseline(loop);
}

// Element `index` of an array that may be unaligned. Compilers vectorize loops over this.
template <class T>
T load_element(std::span<const std::byte> elements, size_t index) {
  T element;
  std::memcpy(&element, elements.data() + (index * sizeof(T)), sizeof(T));
  return element;
}

}  // namespace pyext::tensor
