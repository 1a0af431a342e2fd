#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

// Digests of 64 bits, to tell values apart without keeping them. They hold only within one process.
namespace pyext {

inline uint64_t digest_of_text(std::string_view text) {
  return std::hash<std::string_view>()(text);
}

// The order of the two matters.
inline uint64_t digest_of_pair(uint64_t first, uint64_t second) {
  // The last step of SplitMix64, in which each bit of the input changes half of the result.
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  return mix(mix(first + 0x9e3779b97f4a7c15) + second);
}

}  // namespace pyext
