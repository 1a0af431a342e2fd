#include "inspect/cpython/line_cache.h"

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostInteractiveEntries = 100'000;
// exec() gives this name to all that it compiles, and so does `python -c`.
constexpr std::string_view kAnyString = "<string>";

// An entry is (size, time, lines, name), or (function,) if the lines have not been asked for yet.
std::vector<std::string> lines_of_entry(const Python& python, Object entry, size_t first,
                                        size_t count) {
  constexpr size_t kFields = 4;
  const auto fields = entry ? sequence_items(python, entry, kFields) : std::vector<Object>();
  std::vector<std::string> lines;
  if (fields.size() != kFields || first >= sequence_size(python, fields[2])) return lines;
  for (const Object line : sequence_items(python, fields[2], count, first)) {
    std::string& text = lines.emplace_back(read_str(python, line));
    if (text.ends_with('\n')) text.pop_back();
  }
  return lines;
}

// From 3.13.3 the prompt's input has a cache of its own, by (file, function, first line).
Object interactive_entry(const Python& python, const Code& code) {
  const Object cache = module_variable(python, "linecache", "_interactive_cache");
  if (!cache || (code.file == kAnyString && code.function == "<module>")) return {};
  for (const auto& [key, entry] : Dict::of(python, cache).items(kMostInteractiveEntries)) {
    const auto parts = sequence_items(python, key, 3);
    if (parts.size() == 3 && str_equals(python, parts[0], code.file) &&
        str_equals(python, parts[1], code.function) &&
        read_unsigned(python, parts[2]) == code.first_line)
      return entry;
  }
  return {};
}

}  // namespace

Object module_variable(const Python& python, std::string_view module, std::string_view name) {
  const Runtime runtime = read_runtime(python);
  const Object found = runtime.interpreters.empty()
                           ? Object()
                           : find_module(python, runtime.interpreters.back().address, module);
  return found ? Dict::attributes_of(python, found).get(name) : Object();
}

std::vector<std::string> cached_lines(const Python& python, const Code& code, size_t first,
                                      size_t count) {
  const Object cache = module_variable(python, "linecache", "cache");
  if (!cache) return {};
  const Object entry = code.file == kAnyString ? Object() : Dict::of(python, cache).get(code.file);
  const Object found = entry ? entry : interactive_entry(python, code);
  // Other text may have been registered under the same name since. A decorator precedes the `def`.
  const std::string_view name =
      std::string_view(code.function).substr(code.function.rfind('.') + 1);
  const auto start =
      lines_of_entry(python, found, static_cast<size_t>(std::max(code.first_line, 1)) - 1, 1);
  const bool fits =
      name.starts_with('<') ||
      (!start.empty() && (contains(start[0], name) || trim(start[0]).starts_with('@')));
  return fits ? lines_of_entry(python, found, first, count) : std::vector<std::string>();
}

}  // namespace pyext::cpython
