#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/cpython/classes.h"
#include "inspect/cpython/library_values.h"
#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostSegments = 256;
constexpr size_t kLongestSegment = 4096;

// Builds what as_posix() gives.
class PathReader {
 public:
  PathReader(Types& types, Object path)
      : types_(types),
        path_(path),
        is_windows_(has_base(types, types.of(path).address, "pathlib", "PureWindowsPath")) {}

  std::optional<std::string> text() {
    if (const Object cached = types_.own_attribute(path_, "_str")) return segment(cached);
    // Up to 3.11 a path is parsed as it is made. Later it keeps its arguments until it is used.
    const Object parsed = types_.own_attribute(path_, "_parts");
    const Object list = parsed ? parsed : types_.own_attribute(path_, "_raw_paths");
    if (!list || sequence_size(types_.python(), list) > kMostSegments) return std::nullopt;
    std::vector<std::string> segments;
    for (const Object each : sequence_items(types_.python(), list, kMostSegments)) {
      const auto text = segment(each);
      if (!text) return std::nullopt;
      segments.push_back(*text);
    }
    return parsed ? from_parts(segments) : from_arguments(segments);
  }

 private:
  // Nothing if it is too long to read.
  std::optional<std::string> segment(Object str) const {
    const Python& python = types_.python();
    std::string text = read_str(python, str, kLongestSegment + 1);
    if (text.size() > kLongestSegment) return std::nullopt;
    if (is_windows_) std::ranges::replace(text, '\\', '/');
    return text;
  }

  static std::string joined(const std::string& anchor, std::span<const std::string> names) {
    const std::string text = fmt::format("{}{}", anchor, fmt::join(names, "/"));
    return text.empty() ? "." : text;
  }

  // The first part is the drive and the root, if there are any.
  std::string from_parts(std::span<const std::string> parts) const {
    const auto has = [&](std::string_view name) {
      const Object value = types_.own_attribute(path_, name);
      return value && !str_equals(types_.python(), value, "");
    };
    const bool is_anchored = !parts.empty() && (has("_drv") || has("_root"));
    return is_anchored ? joined(parts[0], parts.subspan(1)) : joined("", parts);
  }

  // Nothing for the rarer forms of Windows, such as shares, whose rules differ between releases.
  std::optional<std::string> from_arguments(const std::vector<std::string>& arguments) const {
    std::string drive;
    std::string root;
    std::vector<std::string> names;
    for (std::string_view rest : arguments) {
      if (is_windows_ && drive.empty() && root.empty() && names.empty() && rest.find(':') == 1) {
        drive = rest.substr(0, 2);
        rest.remove_prefix(2);
      }
      if (is_windows_ && (rest.starts_with("//") || contains(rest, ":"))) return std::nullopt;
      if (rest.starts_with('/')) {
        // POSIX gives exactly two slashes a meaning of their own.
        root = rest.starts_with("//") && !rest.starts_with("///") ? "//" : "/";
        names.clear();
      }
      for (const std::string_view name : split(rest, '/')) {
        if (!name.empty() && name != ".") names.emplace_back(name);
      }
    }
    return joined(drive + root, names);
  }

  Types& types_;
  Object path_;
  bool is_windows_;
};

}  // namespace

std::optional<std::string> path_text(Types& types, Object object) {
  const Type& type = types.of(object);
  if (std::ranges::count(type.members, "_drv", &Type::Member::name) == 0 ||
      !has_base(types, type.address, "pathlib", "PurePath")) {
    return std::nullopt;
  }
  const auto text = PathReader(types, object).text();
  if (!text) return std::nullopt;
  return fmt::format("{}({})", printable(type.name), str_literal(code_points_of(*text)));
}

}  // namespace pyext::cpython
