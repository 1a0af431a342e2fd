#pragma once

#include "frontends/bindings/python_debugger.h"
#include "frontends/dap/native_variables.h"

namespace pyext {

class PythonNativeVariables final : public dap::NativeVariables {
 public:
  explicit PythonNativeVariables(const pybind11::object& /*variables*/) {}
  std::vector<dap::NativeVariable> locals() override { return {}; }
  std::vector<dap::NativeVariable> children(int, size_t, size_t) override { return {}; }
  dap::NativeVariable evaluate(const std::string&, bool) override {
    throw Error("no variables yet.");
  }
  void forget() override {}
};

}  // namespace pyext
