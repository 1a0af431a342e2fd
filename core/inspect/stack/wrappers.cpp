#include "inspect/stack/wrappers.h"

#include <algorithm>

#include "inspect/stack/library_path.h"
#include "support/text.h"

namespace pyext {
namespace {

const std::vector<WrapperRule>& standard_wrappers() {
  static const std::vector<WrapperRule> kRules = {
      {"importlib", {"<frozen importlib.", "/importlib/__init__.py"}, {}},
      {"runpy", {"<frozen runpy>", "/runpy.py"}, {}},
      {"threading", {"/threading.py"}, {"_bootstrap", "_bootstrap_inner", "run"}},
      {"concurrent.futures", {"/concurrent/futures/thread.py"}, {"_worker", "run"}},
      {"multiprocessing", {"/multiprocessing/process.py"}, {"_bootstrap", "run", "start"}},
      {"multiprocessing", {"/multiprocessing/popen_fork.py"}, {"_launch", "__init__"}},
      {"multiprocessing", {"/multiprocessing/context.py"}, {"_Popen"}},
      {"multiprocessing", {"/multiprocessing/spawn.py"}, {"_main", "spawn_main"}},
      {"unittest",
       {"/unittest/case.py", "/unittest/suite.py", "/unittest/runner.py", "/unittest/main.py"},
       {}},
  };
  return kRules;
}

std::string_view last_name(std::string_view function) {
  return function.substr(function.rfind('.') + 1);
}

std::string_view glue_by_rule(const Site& site, std::span<const WrapperRule> rules) {
  const auto rule = std::ranges::find_if(rules, [&](const WrapperRule& each) {
    return std::ranges::any_of(each.files, [&](auto part) { return contains(site.file, part); }) &&
           (each.functions.empty() ||
            std::ranges::count(each.functions, last_name(site.function)) > 0);
  });
  return rule == rules.end() ? std::string_view() : rule->glue;
}

// Whether a line ends in a call such as `f(self, *args, **kwargs)`.
bool passes_arguments_on(std::string_view line) {
  line = trim(line.substr(0, line.find('#')));
  const auto arguments = split(line.substr(line.rfind('(') + 1), ',');
  if (arguments.size() < 2 || !line.ends_with(')')) return false;
  const std::string_view positional = trim(arguments[arguments.size() - 2]);
  return positional.starts_with('*') && trim(arguments.back()).starts_with("**");
}

}  // namespace

std::string_view kind_of_wrapper(const Site& site, int first_line,
                                 std::span<const std::string> lines,
                                 std::span<const WrapperRule> rules) {
  // The user's own project may have a threading.py too.
  const bool is_installed = library_path(site.file).has_value();
  for (const auto some : {rules, std::span(standard_wrappers())}) {
    if (const std::string_view glue = is_installed ? glue_by_rule(site, some) : ""; !glue.empty())
      return glue;
  }
  if (!passes_arguments_on(site.source)) return "";
  const auto line = [&](int number) {
    return number > 0 && number <= std::ssize(lines)
               ? std::string_view(lines[static_cast<size_t>(number) - 1])
               : "";
  };
  // Before Python 3.11 only a method has a qualified name.
  const bool is_nested = contains(site.function, ".")
                             ? contains(site.function, "<locals>.")
                             : line(first_line).find_first_of(" 	") == 0;
  const bool does_nothing_else =
      contains(line(site.line - 1), "def ") && site.source.starts_with("return ");
  const bool decorates = is_installed ? is_nested || last_name(site.function) == "__call__"
                                      : is_nested && does_nothing_else;
  return decorates ? "decorators" : "";
}

}  // namespace pyext
