#include "frontends/commands/groups.h"
#include "inspect/nans/search.h"
#include "inspect/report/nan_json.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/png.h"
#include "inspect/tensor/statistics.h"
#include "packs/expression.h"
#include "packs/numpy/npy.h"
#include "packs/printing.h"
#include "packs/progress.h"
#include "packs/scopes.h"
#include "support/environment.h"
#include "support/text.h"

namespace pyext {
namespace {

tensor::Statistics measure(Context& context, const tensor::View& view) {
  ProgressLine progress(context.output());
  return tensor::measure(context.stop().values().memory(), view, progress.callback());
}

void find_nan(Context& context, const Arguments& arguments) {
  context.stop().values().types();  // which throws if there is no Python
  Scopes scopes = open_scopes(context);
  const nans::Report report =
      nans::search(context.stop(), scopes, ProgressLine(context.output()).callback());
  if (arguments.has("json")) {
    context.print(nans_as_json(report));
    return;
  }
  for (const std::string& line : nans::report_lines(report, arguments.has("all")))
    print_line(context, line);
}

void print_tensor(Context& context, const Arguments& arguments) {
  const std::string expression = arguments.expression();
  const size_t of_search = arguments.options.count("all") + arguments.options.count("json");
  if (arguments.has("find-nan")) {
    if (!expression.empty() || arguments.options.size() > 1 + of_search) {
      throw Error(
          "--find-nan checks the whole process, and takes only --all and --json. For one tensor, "
          "use --stats.");
    }
    find_nan(context, arguments);
    return;
  }
  if (of_search > 0) throw Error("--all and --json go only with --find-nan.");
  if (expression.empty() || arguments.options.empty()) {
    print_array(context, arguments);
    return;
  }
  const tensor::View view = evaluate_tensor(context, expression);
  Memory& memory = context.stop().values().memory();
  print_line(context, tensor::heading(view));
  if (arguments.has("stats")) context.print(tensor::statistics_text(measure(context, view), view));
  for (const auto& [option, save] :
       {std::pair("save", &numpy::save_npy), std::pair("image", &tensor::save_png)}) {
    const auto path = arguments.options.find(option);
    if (path == arguments.options.end()) continue;
    const std::string saved =
        save(memory, view, expand_home(path->second), ProgressLine(context.output()).callback());
    print_line(context, saved);
  }
}

}  // namespace

std::vector<Command> tensor_commands() {
  return {
      {.name = "print-tensor",
       .operands = "EXPR",
       .summary = "Print a tensor of torch, DLPack or TVM, an array, a column or a memoryview.",
       .details =
           "EXPR is a Python name with attributes and subscripts, a C++ expression or an address.\n"
           "It may end in a slice: print-tensor self.weight.grad[0, :4, ::2]\n"
           "A name that the selected frame lacks is looked for in all other frames. #7:x is x in\n"
           "frame 7, and 4182#7:x is the same in thread 4182.",
       .options = {{"stats", 's', "",
                    "Print its range, mean, deviation, NaNs, Infs and a histogram."},
                   {"save", 'o', "F.npy", "Save it for numpy.load."},
                   {"image", 'i', "F.png", "Save it as a heat map or an RGB picture."},
                   {"find-nan", 'f', "",
                    "Instead, search all threads for NaN, and say where it was born."},
                   {"all", 'a', "", "With --find-nan: do not cut long lists."},
                   {"json", 'j', "", "With --find-nan: print all of it as JSON."}},
       .run = print_tensor},
  };
}

}  // namespace pyext
