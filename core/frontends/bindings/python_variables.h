#pragma once

#include "frontends/bindings/python_debugger.h"
#include "frontends/dap/native_variables.h"

namespace pyext {

// Calls a plugin's GdbVariables or LldbVariables.
class PythonNativeVariables final : public dap::NativeVariables {
 public:
  explicit PythonNativeVariables(pybind11::object variables) : plugin_(std::move(variables)) {}

  std::vector<dap::NativeVariable> locals() override { return list_of(plugin_.call("locals")); }

  std::vector<dap::NativeVariable> members(int handle, size_t limit) override {
    return list_of(plugin_.call("members", handle, limit));
  }

  std::vector<dap::NativeVariable> items(int handle, uint64_t first, size_t count) override {
    return list_of(plugin_.call("items", handle, first, count));
  }

  dap::NativeVariable read(int handle) override {
    return variable_of(plugin_.call("read", handle));
  }

  dap::NativeVariable evaluate(const std::string& expression, bool may_change) override {
    if (!may_change) dap::refuse_assignment(expression);
    auto result = variable_of(plugin_.call("evaluate", expression, may_change));
    result.text = dap::text_with_preview(*this, result);
    result.needs_preview = false;
    return result;
  }

  void assign(int handle, const std::string& expression) override {
    plugin_.call<void>("assign", handle, expression);
  }
  void refresh() override { plugin_.call<void>("refresh"); }
  void forget() override { plugin_.call<void>("forget"); }

 private:
  static dap::NativeVariable variable_of(pybind11::handle record) {
    const auto known = field<pybind11::object>(record, "known");
    return {.name = text_field(record, "name"),
            .type = text_field(record, "type"),
            .text = text_field(record, "text"),
            .expression = text_field(record, "expression"),
            .handle = field<int>(record, "handle"),
            .line = field<int>(record, "line"),
            .is_pointer = field<bool>(record, "is_pointer"),
            .needs_preview = field<bool>(record, "needs_preview"),
            .member_count = field<size_t>(record, "member_count"),
            .item_count = field<std::optional<uint64_t>>(record, "item_count"),
            .number = field<std::optional<int64_t>>(record, "number"),
            .known = known.is_none() ? std::nullopt : std::optional(native_value_of(known))};
  }

  static std::vector<dap::NativeVariable> list_of(const pybind11::object& records) {
    std::vector<dap::NativeVariable> variables;
    for (const pybind11::handle record : records) variables.push_back(variable_of(record));
    return variables;
  }

  PythonDebugger plugin_;  // only for its call(), which translates exceptions
};

}  // namespace pyext
