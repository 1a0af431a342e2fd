#include "inspect/stack/generated_sites.h"

#include <array>

#include "inspect/symbols/jit_objects.h"
#include "inspect/symbols/perf_map.h"
#include "platform/runtime/names.h"

namespace pyext {
namespace {

Site generated_site(std::string name) {
  Site site;
  site.module = kGeneratedModule;
  // CPython's trampolines and JIT code only repeat what the Python frames say.
  if (name.starts_with("py::")) site.glue = kInterpreterGlue;
  site.function = site.glue.empty() ? short_name(name) : name;
  site.symbol = std::move(name);
  return site;
}

std::vector<Site> sites_in_object(Binary& binary, Address instruction) {
  const Symbol symbol = binary.functions_at(std::array{instruction.value()}).front();
  if (symbol.name.empty()) return {};
  const Site function = generated_site(demangle(symbol.name));
  std::vector<Site> sites;
  if (DebugInfo* dwarf = binary.debug_info()) {
    for (SourceLocation& location : dwarf->locate(instruction.value())) {
      const bool inlined = !location.inlined_function.empty();
      Site& site = sites.emplace_back(inlined ? generated_site(std::move(location.inlined_function))
                                              : function);
      site.file = std::move(location.file);
      site.line = location.line;
      site.inlined = inlined;
    }
  }
  if (sites.empty()) sites.push_back(function);
  return sites;
}

}  // namespace

std::map<Address, std::vector<Site>> name_generated_code(Process& process,
                                                         std::vector<Address> instructions) {
  // What is left of a damaged stack is not worth a search of every library.
  std::erase_if(instructions, [&](Address each) { return !process.memory().try_read<char>(each); });
  std::ranges::sort(instructions);
  Answers& answers = process.target().answers();
  const auto mapped = names_in_perf_map(process.target(), instructions);
  JitObjects objects(process);
  std::map<Address, std::vector<Site>> named;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const JitObjects::Object* object = objects.at(instructions[i]);
    auto sites = object ? sites_in_object(*object->binary, instructions[i]) : std::vector<Site>();
    // Such a name may be any text, and end in a file's suffix.
    const std::string name =
        answers.ask("perf map", instructions[i].value(), [&] { return mapped[i]; });
    if (sites.empty() && !name.empty())
      sites.push_back(generated_site(name.starts_with('_') ? demangle(name) : name));
    if (!sites.empty()) named.emplace(instructions[i], std::move(sites));
  }
  return named;
}

}  // namespace pyext
