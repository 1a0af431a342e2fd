#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

namespace pyext::control {

// The entries of some functions, in every library that has one: a library may bring its own copy of
// libstdc++ or of another runtime.
class FunctionTraps {
 public:
  // The C runtime is searched only for `c_runtime_symbols`, and no other library is.
  explicit FunctionTraps(std::vector<std::string_view> symbols,
                         std::vector<std::string_view> c_runtime_symbols = {})
      : symbols_(std::move(symbols)), c_runtime_symbols_(std::move(c_runtime_symbols)) {}

  // Looks in the libraries that are new, and forgets those that are gone.
  void update(Process& process);
  void clear() { libraries_.clear(); }

  void add_addresses(std::vector<Address>& out) const;
  // Empty if it is none of them.
  std::string_view symbol_at(Address address) const;

 private:
  std::vector<std::string_view> symbols_;
  std::vector<std::string_view> c_runtime_symbols_;
  std::map<std::pair<Address, std::string>, std::map<Address, std::string_view>> libraries_;
};

}  // namespace pyext::control
