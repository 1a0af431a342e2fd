#include "packs/torch/compiled_code.h"

#include <algorithm>
#include <set>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/line_cache.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

constexpr size_t kLongestGeneratedText = size_t{8} << 20;

struct ModelLine {
  std::string file;
  std::string number;
  std::string source;
  std::set<std::string> operators;  // that it has become in the graph
};

std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const size_t at = text.find(start);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + start.size());
  return text.substr(0, text.find(end));
}

std::string text_attribute(cpython::Types& types, cpython::Object object, std::string_view name) {
  const cpython::Object value = types.own_attribute(object, name);
  return value && types.of(value).derives_from("str")
             ? cpython::read_str(types.python(), value, kLongestGeneratedText)
             : "";
}

// The map has pairs of a generated line and a traceback, which holds for the lines from there on.
std::optional<ModelLine> mapped_line(cpython::Types& types, cpython::Object graph, int generated) {
  constexpr size_t kMostEntries = 100'000;
  const cpython::Python& python = types.python();
  const cpython::Object map = types.own_attribute(graph, "cache_linemap");
  if (!map || !types.of(map).derives_from("list")) return std::nullopt;
  cpython::Object traceback;
  for (const cpython::Object entry : cpython::sequence_items(python, map, kMostEntries)) {
    const auto pair = cpython::sequence_items(python, entry, 2);
    if (pair.size() != 2 || cpython::read_unsigned(python, pair[0]) > generated) break;
    traceback = pair[1];
  }
  if (!traceback || !types.of(traceback).derives_from("str")) return std::nullopt;
  const std::string text = cpython::read_str(python, traceback, kLongestGeneratedText);
  const size_t last = text.rfind("File \"");
  if (last == std::string::npos) return std::nullopt;
  const std::string_view entry = std::string_view(text).substr(last);
  return ModelLine{std::string(between(entry, "\"", "\"")),
                   std::string(between(entry, ", line ", ",")),
                   std::string(trim(between(entry, "\n", "\n")))};
}

// The printed graph has "# File: model.py:8 in forward, code: h = f(x)" before each line's nodes.
std::vector<ModelLine> lines_of_graph(std::string_view graph) {
  std::vector<ModelLine> lines;
  for (const std::string_view line : split(graph, '\n')) {
    if (trim(line).starts_with("# File: ")) {
      const std::string_view place = between(line, "# File: ", " in ");
      const size_t colon = std::min(place.rfind(':'), place.size());
      lines.push_back({std::string(place.substr(0, colon)),
                       std::string(place.substr(std::min(colon + 1, place.size()))),
                       std::string(between(line, ", code: ", "\n"))});
    } else if (const auto name = between(line, "torch.ops.aten.", ".");
               !name.empty() && !lines.empty()) {
      lines.back().operators.emplace(name);
    }
  }
  return lines;
}

// The map gives only the last line of a kernel. But a kernel is named after its operators, as in
// cpp_fused_index_mul_0, so the lines just before that one belong to it while they add such names.
std::vector<ModelLine> fused_lines(std::string_view graph, const ModelLine& last,
                                   std::string_view kernel) {
  const std::vector<ModelLine> lines = lines_of_graph(graph);
  std::set<std::string> found;
  const auto adds_operator = [&](const ModelLine& line) {
    const size_t before = found.size();
    std::ranges::copy_if(
        line.operators, std::inserter(found, found.end()),
        [&](const std::string& name) { return contains(kernel, "_" + name + "_"); });
    return found.size() > before;
  };
  auto end = std::ranges::find_if(lines, [&](const ModelLine& line) {
    return line.file == last.file && line.number == last.number && adds_operator(line);
  });
  if (end == lines.end()) return {last};
  auto start = end++;
  while (start != lines.begin() && adds_operator(*std::prev(start))) --start;
  return {start, end};
}

}  // namespace

std::string fx_source(cpython::Types& types, std::string_view file) {
  if (!file.starts_with("<eval_with_key>")) return "";
  const cpython::Python& python = types.python();
  const cpython::Object loader =
      cpython::module_variable(python, "torch.fx.graph_module", "_loader");
  const cpython::Object cache = loader ? types.own_attribute(loader, "eval_cache") : loader;
  const cpython::Object text = cache ? cpython::Dict::of(python, cache).get(file) : cache;
  return text ? cpython::read_str(python, text, kLongestGeneratedText) : "";
}

std::string compiled_from(cpython::Types& types, const std::vector<cpython::Frame>& frames,
                          size_t position) {
  constexpr size_t kMostLinesShown = 4;
  constexpr size_t kLongestShownSource = 80;
  const cpython::Frame& frame = frames[position];
  if (!frame.code->function.ends_with("call") && !frame.code->function.starts_with("partition_"))
    return "";
  const auto caller = std::ranges::find_if(
      frames.begin() + static_cast<ptrdiff_t>(position), frames.end(),
      [](const cpython::Frame& each) { return each.code->function == "CompiledFxGraph.__call__"; });
  const cpython::Object graph =
      caller == frames.end() ? cpython::Object() : cpython::find_self(types, *caller);
  if (!graph || base_name(frame.code->file) != text_attribute(types, graph, "cache_key") + ".py")
    return "";
  const std::string generated = text_attribute(types, graph, "source_code");
  const auto generated_lines = split(generated, '\n');
  if (frame.line < 1 || frame.line > std::ssize(generated_lines)) return "";
  const std::string_view call = generated_lines[static_cast<size_t>(frame.line) - 1];
  const std::string_view kernel = call.substr(0, call.find('('));
  // For a line that only allocates or checks, the map would give the kernel before it.
  const bool calls_kernel = contains(kernel, "_fused") || contains(kernel, "extern_kernels.") ||
                            contains(kernel, "torch.ops.");
  const auto last = calls_kernel ? mapped_line(types, graph, frame.line) : std::nullopt;
  if (!last) return "";
  std::vector<std::string> texts;
  for (const ModelLine& line :
       fused_lines(text_attribute(types, graph, "inductor_post_grad_graph_str"), *last, kernel))
    texts.push_back(fmt::format(
        "{}:{} `{}`", base_name(line.file), line.number,
        shortened(trim(line.source.substr(0, line.source.find("  #"))), kLongestShownSource)));
  return "compiled from " + list_some(texts, kMostLinesShown);
}

}  // namespace pyext::torch
