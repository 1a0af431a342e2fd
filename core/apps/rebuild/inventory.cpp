#include "apps/rebuild/inventory.h"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "inspect/diagnose/compiled_files.h"
#include "inspect/report/json.h"
#include "inspect/symbols/location.h"
#include "packs/cuda/fat_binary.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

constexpr int kInventoryFormat = 1;
constexpr size_t kListed = 40;

struct Code {
  bool is_ptx;
  uint32_t number;
  std::string architecture;
  cuda::Debugging debugging;
  std::strong_ordering operator<=>(const Code&) const = default;
};

struct Inventory {
  bool stripped = false;
  std::map<std::string, bool> with_lines;  // and whether each is optimised
  std::set<std::string> without_lines;
  std::map<std::string, std::set<Code>> kernels;
  std::set<std::string> problems;
};

Inventory read_inventory(Binary& binary) {
  Inventory found{.stripped = binary.is_stripped()};
  const std::vector<std::string> compiled = diagnose::compiled_files(binary);
  found.without_lines.insert(compiled.begin(), compiled.end());
  DebugInfo* dwarf = binary.debug_info();
  for (SourceFile& unit : dwarf ? dwarf->units() : std::vector<SourceFile>()) {
    const std::string name = diagnose::original_name(base_name(unit.path));
    if (name != base_name(unit.path)) {
      const auto real = dwarf->files_named(name);
      unit.path = real.empty() ? name : real[0].path;
    }
    found.without_lines.erase(name);
    found.with_lines[unit.path] = unit.optimised;
  }
  try {
    cuda::for_each_image(binary.elf(), [&](const cuda::Image& image) {
      if (!image.problem.empty())
        found.problems.insert(
            fmt::format("Some code for {} is left out, as {}.", image.architecture, image.problem));
      for (const std::string& kernel : image.kernels) {
        found.kernels[kernel].insert(
            {image.is_ptx, image.number, image.architecture, image.debugging});
      }
    });
  } catch (const Error& error) {
    found.problems.insert(fmt::format("The list of kernels ends early, as {}.", error.what()));
  }
  return found;
}

std::string as_json(const std::string& path, const Inventory& found) {
  using namespace json;
  Json sources = Json::array();
  for (const auto& [file, optimised] : found.with_lines)
    sources.push_back({{"file", file}, {"lines", true}, {"optimised", optimised}});
  for (const std::string& file : found.without_lines)
    sources.push_back({{"file", file}, {"lines", false}, {"optimised", nullptr}});
  std::string out = dump({{"format", kInventoryFormat},
                          {"file", path},
                          {"stripped", found.stripped},
                          {"notes", found.problems},
                          {"sources", sources}});
  add_array(out, "kernels", found.kernels, [](std::string& text, const auto& kernel) {
    Json codes = Json::array();
    for (const Code& code : kernel.second)
      codes.push_back(
          {{"architecture", code.architecture}, {"debug", cuda::flag_of(code.debugging)}});
    text += dump({{"name", demangle(kernel.first)}, {"symbol", kernel.first}, {"code", codes}});
  });
  return out + "\n";
}

std::string kernel_line(const std::string& symbol, const std::set<Code>& codes) {
  std::map<cuda::Debugging, std::vector<std::string>, std::greater<>> groups;
  for (const Code& code : codes) groups[code.debugging].push_back(code.architecture);
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (const auto& [debugging, names] : groups)
    parts.push_back(fmt::format("{}: {}", fmt::join(names, " "), cuda::flag_of(debugging)));
  return fmt::format("{}  {}", short_name(demangle(symbol)), fmt::join(parts, "; "));
}

template <class Items, class Line>
void add_list(std::string& out, std::string_view heading, const Items& items, size_t limit,
              Line line) {
  out += fmt::format("{}: {}\n", heading, items.empty() ? "none" : with_commas(items.size()));
  size_t count = 0;
  for (const auto& item : items) {
    if (count++ == limit) break;
    out += "  " + printable(line(item)) + "\n";
  }
  if (items.size() > limit)
    out += fmt::format("  … {} more. --all shows them.\n", with_commas(items.size() - limit));
}

}  // namespace

std::string inventory_of(const std::string& path, const InventoryOptions& options) {
  BinaryCache cache;
  cache.open(File::open(path));  // which says what is wrong with it
  const std::shared_ptr<Binary> binary = cache.try_open(path);
  const Inventory found = read_inventory(*binary);
  if (options.json) return as_json(path, found);
  const size_t limit = options.all ? SIZE_MAX : kListed;
  std::string out;
  add_list(out, "Sources with debug info", found.with_lines, limit,
           [](const auto& file) { return file.first + (file.second ? " (optimised)" : ""); });
  if (found.stripped) out += "It is stripped, so it does not name its sources.\n";
  if (!found.stripped)
    add_list(out, "Sources without", found.without_lines, limit, std::identity());
  if (cuda::has_device_code(binary->elf())) {
    add_list(out, "Kernels, with their architectures and whether they have -G or -lineinfo",
             found.kernels, limit,
             [](const auto& kernel) { return kernel_line(kernel.first, kernel.second); });
  }
  for (const std::string& problem : found.problems) out += printable(problem) + "\n";
  return out;
}

}  // namespace pyext::rebuild
