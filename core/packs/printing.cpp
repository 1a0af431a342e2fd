#include "packs/printing.h"

#include "inspect/tensor/format.h"
#include "inspect/values/native_values.h"
#include "packs/expression.h"

namespace pyext {

void print_line(const Context& context, std::string_view line) {
  context.print(Style::plain(line) + "\n");
}

void print_array(Context& context, const Arguments& arguments) {
  const std::string expression = arguments.expression();
  if (expression.empty())
    throw Error("give a tensor, as in `print-tensor x[0, :4]`, or --find-nan.");
  const tensor::View view = evaluate_tensor(context, expression);
  Memory& memory = context.stop().values().memory();
  const bool has_elements = tensor::shows_elements(view);
  print_line(context, has_elements ? tensor::heading(view) : tensor::summary(memory, view));
  if (has_elements) context.print(tensor::elements_text(memory, view));
}

void print_native(Context& context, const Arguments& arguments) {
  Values& values = context.stop().values();
  const auto description = describe(values, evaluate_native(context, arguments.expression()));
  print_line(context, description
                          ? description->summary
                          : "<pyext cannot read this; the debugger's print shows its members>");
}

}  // namespace pyext
