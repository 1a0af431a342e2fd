#include <map>

#include "frontends/commands/groups.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/outlier_search.h"
#include "inspect/tensor/png.h"
#include "inspect/tensor/statistics.h"
#include "inspect/values/reach.h"
#include "packs/expression.h"
#include "packs/numpy/npy.h"
#include "packs/printing.h"
#include "packs/progress.h"
#include "support/environment.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

tensor::Statistics measure(Context& context, const tensor::View& view) {
  ProgressLine progress(context.output());
  return tensor::measure(context.stop().values().memory(), view, progress.callback());
}

void find_nan(Context& context) {
  const auto selected = SelectedFrame::or_callers(context, true);
  std::vector<const cpython::Frame*> frames;
  std::vector<std::string> places;
  for (const Frame& frame : selected.frames()) {
    if (!frame.python) continue;
    frames.push_back(frame.python.get());
    places.push_back(fmt::format("#{} {}", frame.number, frame.site->function));
  }
  if (frames.empty()) selected.position();
  const Reach reach = reach_tensors(context.stop().values(), frames);

  tensor::OutlierSearch search(context.stop().values().memory());
  const auto outliers_in = [&](const tensor::View& view) {
    ProgressLine progress(context.output());
    return tensor::outliers_text(search.search(view, progress.callback()), view);
  };
  size_t checked = 0;
  size_t bad = 0;
  std::map<std::string, size_t> skipped;
  for (const auto& [frame, path, view] : reach.tensors) {
    if (!view.has_values()) {
      ++skipped[view.why_no_values];
      continue;
    }
    try {
      const std::string found = view.dtype.can_be_nan() ? outliers_in(view) : "";
      ++checked;
      if (found.empty()) continue;
      ++bad;
      print_line(context,
                 fmt::format("{}: {} {}: {}", places[frame], path, tensor::heading(view), found));
    } catch (const ReadError& error) {
      log::debug("could not search {} for NaN: {}", path, error.what());
      ++skipped["its memory cannot be read"];
    }
  }
  print_line(context,
             fmt::format("NaN or Inf in {} of {}.", with_commas(bad), count_of(checked, "tensor")));
  for (const auto& [why, count] : skipped) {
    print_line(context, fmt::format("{} not checked, as {}.", with_commas(count), why));
  }
  if (!reach.complete)
    print_line(context, "Some objects were damaged, or too many or too deep to search.");
}

void print_tensor(Context& context, const Arguments& arguments) {
  const std::string expression = arguments.expression();
  if (arguments.has("find-nan")) {
    if (!expression.empty() || arguments.options.size() > 1) {
      throw Error(
          "--find-nan checks the whole stack, and stands alone. For one tensor, use --stats.");
    }
    find_nan(context);
    return;
  }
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
       .summary = "Print a torch tensor, a NumPy array, a DLPack or TVM tensor, or a memoryview.",
       .details =
           "EXPR is a Python name with attributes and subscripts, a C++ expression or an address.\n"
           "It may end in a slice: print-tensor self.weight.grad[0, :4, ::2]",
       .options = {{"stats", 's', "",
                    "Print its range, mean, deviation, NaNs, Infs and a histogram."},
                   {"save", 'o', "F.npy", "Save it for numpy.load."},
                   {"image", 'i', "F.png", "Save it as a heat map or an RGB picture."},
                   {"find-nan", 'f', "",
                    "Instead, check every tensor that the stack's variables reach."}},
       .run = print_tensor},
  };
}

}  // namespace pyext
