#include "frontends/dap/native_variables.h"

#include "packs/expression.h"

namespace pyext::dap {
namespace {

constexpr size_t kPartsInPreview = 6;
constexpr size_t kPreviewLength = 80;
constexpr int kPreviewDepth = 2;

void write_preview(NativeVariables& debugger, const NativeVariable& variable, int depth,
                   std::string& out) {
  out += variable.text;
  if (!variable.needs_preview) return;
  if (depth == kPreviewDepth) {
    if (variable.text.empty()) out += "{…}";
    return;
  }
  const bool has_items = variable.item_count != 0;
  const std::vector<NativeVariable> parts =
      has_items ? debugger.items(variable.handle, 0, kPartsInPreview + 1)
                : debugger.members(variable.handle, kPartsInPreview + 1);
  if (parts.empty() && !variable.text.empty()) return;
  out += variable.text.empty() ? "{" : " {";
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) out += ", ";
    if (i == kPartsInPreview || (i > 0 && out.size() > kPreviewLength)) {
      out += "…";
      break;
    }
    if (parts[i].name != fmt::format("[{}]", i)) out += parts[i].name + " = ";
    write_preview(debugger, parts[i], depth + 1, out);
  }
  out += "}";
}

}  // namespace

std::string text_with_preview(NativeVariables& debugger, const NativeVariable& variable) {
  try {
    std::string text;
    write_preview(debugger, variable, 0, text);
    return text;
  } catch (const Error& error) {
    return fmt::format("{}{}<{}>", variable.text, variable.text.empty() ? "" : " ", error.what());
  }
}

void refuse_assignment(const std::string& expression) {
  if (assigns(expression))
    throw Error("\"{}\" would change the program, which only the console may do.", expression);
}

}  // namespace pyext::dap
