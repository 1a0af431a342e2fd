#pragma once

// A twin is a symbol that a library exports, and that is what its user meant by a missing one.

#include <optional>
#include <string>

#include "inspect/symbols/process.h"

namespace pyext::dynamic_linking {

// The standard library whose types a symbol mentions.
enum class Abi : uint8_t { kOldLibstdcxx, kNewLibstdcxx, kLibcxx };
Abi abi_of(std::string_view demangled);

struct Twin {
  // How it differs. The closest comes first.
  enum class Kind : uint8_t { kSame, kOtherAbi, kOtherLanguage, kOtherParameters };

  Kind kind = Kind::kSame;
  std::string symbol;  // mangled
  std::string library;
};

// The closest among the loaded libraries and those that `needed_by` depends on.
std::optional<Twin> find_twin(Process& process, const std::string& symbol,
                              const std::string& needed_by);

// The demangled name, with std::string for the template that it stands for.
std::string readable_name(std::string_view symbol);

}  // namespace pyext::dynamic_linking
