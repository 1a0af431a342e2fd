#include "packs/cython/lines.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "packs/cython/names.h"
#include "support/text.h"

// Before the code of each statement, Cython writes a comment such as this:
//
//     /* "pkg/store.pyx":12
//      * def get(key):
//      *     return table[key]             # <<<<<<<<<<<<<<
namespace pyext::cython {
namespace {

using Lines = std::span<const std::string>;

constexpr std::string_view kMarker = "/* \"";
constexpr std::string_view kArrow = "# <<<<<<<<<<<<<<";

bool is_marker(std::string_view line) {
  return trim(line).starts_with(kMarker) && contains(line, "\":");
}

bool starts_function(std::string_view line) {
  return line.starts_with("static ") && contains(line, "(") && !contains(line, ";") &&
         !contains(line, "=");
}

// `comment` starts with a marker.
std::string marked_source(Lines comment) {
  constexpr size_t kLongestComment = 8;
  for (std::string_view line : comment | std::views::take(kLongestComment)) {
    if (!line.ends_with(kArrow)) continue;
    line.remove_suffix(kArrow.size());
    return std::string(trim(line.substr(line.find('*') + 1)));
  }
  return "";
}

// The body tells its name to Cython's reference checker.
void name_generator(Site& site, Lines body) {
  constexpr std::string_view kSetUp = "__Pyx_RefNannySetupContext(\"";
  for (const std::string_view line : body) {
    if (!trim(line).starts_with(kSetUp)) continue;
    const std::string_view name = trim(line).substr(kSetUp.size());
    site.function.resize(site.function.size() - kUnnamedGenerator.size());
    site.function += name.substr(0, name.find('"'));
    return;
  }
}

bool starts_branch(std::string_view source) {
  const std::string_view keyword = source.substr(0, source.find_first_of(" (:"));
  return keyword == "if" || keyword == "elif" || keyword == "try";
}

// The others convert arguments, make constants, or are Cython's own.
bool has_statements(std::string_view function) {
  constexpr std::array kKinds{"__pyx_pf_", "__pyx_f_", "__pyx_gb_", "__pyx_lambda_funcdef_",
                              "__pyx_pymod_exec_"};
  const std::string_view head = function.substr(0, function.find('('));
  return std::ranges::any_of(kKinds, [&](const char* kind) { return contains(head, kind); }) ||
         contains(head, "__pyx_fuse_");
}

// Its marker comes again at the function's end, and where the module defines the function.
bool is_definition(std::string_view source) {
  const std::string_view keyword = take_word(source);
  return keyword == "def" || keyword.starts_with('@') ||
         (keyword == "async" && take_word(source) == "def") ||
         ((keyword == "cdef" || keyword == "cpdef") &&
          trim(source.substr(0, source.find('#'))).ends_with(':'));
}

}  // namespace

std::optional<Marker> parse_marker(std::string_view line) {
  if (!is_marker(line)) return std::nullopt;
  const std::string_view place = trim(line).substr(kMarker.size());
  const size_t colon = place.rfind("\":");
  const auto number =
      colon == std::string_view::npos ? std::nullopt : parse_unsigned(place.substr(colon + 2));
  if (!number || *number > INT32_MAX) return std::nullopt;
  return Marker{place.substr(0, colon), *number};
}

void find_original_line(Site& site, cpython::Sources& sources) {
  const bool is_generated =
      site.file.ends_with(".c") || site.file.ends_with(".cpp") || site.file.ends_with(".cxx");
  if (!site.symbol.starts_with("__pyx_") || !is_generated) return;
  const Lines all = sources.lines(site.file);
  if (site.line < 1 || site.line > std::ssize(all)) return;
  const auto before = all.first(static_cast<size_t>(site.line)) | std::views::reverse;
  const auto function = std::ranges::find_if(before, starts_function);
  // If another function is there, the file was generated again after the build.
  const std::string_view symbol = std::string_view(site.symbol).substr(0, site.symbol.find('('));
  if (function == before.end() || !contains(*function, fmt::format("{}(", symbol))) return;
  if (site.function.ends_with(kUnnamedGenerator))
    name_generator(site, {function.base(), before.begin().base()});
  // A wrapper has no statements, and the marker before it is that of its `def`.
  auto marker = std::ranges::find_if(before, is_marker);
  // At the end of a branch its marker comes again, though that line does not run again.
  while (marker < function && starts_branch(marked_source({std::prev(marker.base()), all.end()})) &&
         std::find_if(
             marker + 1, function,
             [&](const std::string& each) { return trim(each) == trim(*marker); }) != function)
    marker = std::find_if(marker + 1, before.end(), is_marker);
  if (marker == before.end() || (marker > function && !contains(symbol, "__pyx_pw_") &&
                                 !contains(symbol, "__pyx_pf_") && !contains(symbol, "__pyx_f_")))
    return;
  const auto place = parse_marker(*marker);
  if (!place) return;
  site.generated_file = std::exchange(site.file, place->file);
  site.line = static_cast<int>(place->line);
  site.source = marked_source({std::prev(marker.base()), all.end()});
}

builds::GeneratedLines generated_lines(std::string_view text, const std::string& source, int line) {
  builds::GeneratedLines found;
  if (contains(text, "\n#line ")) return found;
  const std::vector<std::string_view> parts = split(text, '\n');
  const std::vector<std::string> all(parts.begin(), parts.end());
  bool is_open = false;  // within a function that has statements, and no place yet
  bool has_code = false;
  for (size_t i = 0; i < all.size(); ++i) {
    if (starts_function(all[i])) is_open = has_code = has_statements(all[i]);
    if (all[i] == "}") is_open = has_code = false;
    const auto marker = has_code ? parse_marker(all[i]) : std::nullopt;
    if (!marker || !("/" + source).ends_with(fmt::format("/{}", marker->file))) continue;
    const auto marked = static_cast<int>(marker->line);
    if (marked < line || is_definition(marked_source(Lines(all).subspan(i)))) continue;
    if (found.source_line == 0 || marked < found.source_line) {
      found = {marked, {}};
      is_open = true;
    }
    if (marked != found.source_line || !std::exchange(is_open, false)) continue;
    const auto end = std::ranges::find_if(
        Lines(all).subspan(i), [](const std::string& each) { return trim(each) == "*/"; });
    found.lines.push_back(static_cast<int>(end - Lines(all).begin()) + 2);
  }
  return found;
}

}  // namespace pyext::cython
