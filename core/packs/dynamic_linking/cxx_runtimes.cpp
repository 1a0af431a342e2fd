#include "packs/dynamic_linking/cxx_runtimes.h"

#include <algorithm>
#include <array>

#include "inspect/diagnose/ending.h"
#include "inspect/diagnose/frames.h"
#include "inspect/symbols/dependencies.h"
#include "support/text.h"

namespace pyext::dynamic_linking {
namespace {

// Only a copy of libstdc++ defines std::locale::classic.
constexpr std::string_view kLocaleEntry = "_ZNSt6locale7classicEv";

// The loader merges the facets' ids of two copies of libstdc++, but not their tables of facets. So
// one copy takes a facet for one of another type.
bool uses_facets(const Frame& frame) {
  constexpr auto kParts = std::to_array<std::string_view>(
      {"std::locale", "_facet", "::num_put<", "::num_get<", "::_M_insert<", "::_M_extract<",
       "std::codecvt", "std::ctype", "numpunct", "::collate<", "std::ios_base::Init",
       "::_M_cache_locale", "::widen", "std::__throw_bad_cast"});
  const std::string& name = frame.site->function;
  return name.starts_with("std::") &&
         std::ranges::any_of(kParts, [&](std::string_view part) { return contains(name, part); });
}

bool is_runtime_file(const Library& library) {
  return library.name().starts_with("libstdc++") || library.name().starts_with("libc++");
}

// The innermost frames, as far as they belong to libraries that hold a runtime.
std::span<const Frame> frames_in_runtimes(std::span<const Frame> frames) {
  constexpr size_t kDeepest = 12;
  frames = frames.first(std::min(frames.size(), kDeepest));
  return {frames.begin(), std::ranges::find_if(frames, [](const Frame& frame) {
            return !frame.site->null_call && !diagnose::is_standard_template(*frame.site) &&
                   !diagnose::is_runtime_frame(frame);
          })};
}

// libstdc++ and libc++ export the same names for exceptions and types, with other layouts, and the
// loader may bind one's calls to the other. Gives the two, if such a call is among the frames.
std::vector<Library*> mixed_in_exception(Process& process, std::span<const Frame> frames) {
  constexpr auto kMachinery = std::to_array<std::string_view>(
      {"std::terminate", "std::rethrow_exception", "std::current_exception", "std::exception_ptr",
       "std::__exception_ptr", "__cxa_", "__gxx_personality", "__dynamic_cast"});
  Library* gnu = nullptr;
  Library* llvm = nullptr;
  bool in_machinery = false;
  for (const Frame& frame : frames) {
    Library* library = process.libraries().at(frame.pc);
    if (library && is_runtime_file(*library))
      (library->name().starts_with("libc++") ? llvm : gnu) = library;
    in_machinery = in_machinery || starts_with_any(frame.site->function, kMachinery);
  }
  return gnu && llvm && in_machinery ? std::vector{gnu, llvm} : std::vector<Library*>();
}

Finding describe_clash(const std::vector<Library*>& runtimes, std::string_view where, int tid) {
  Finding finding{.kind = "duplicate_runtime",
                  .cause = fmt::format("{} are loaded, and the crash is {}.",
                                       count_of(runtimes.size(), "C++ runtime"), where),
                  .tids = {tid},
                  .facts = {{"runtime", "C++"},
                            {"library", std::string(runtimes[0]->path())},
                            {"other_library", std::string(runtimes[1]->path())}},
                  .remedy = "Build all of them against one shared C++ library.",
                  .is_guess = true};
  for (const Library* runtime : runtimes) {
    finding.evidence.push_back(fmt::format(
        "{} {}.", runtime->path(),
        is_runtime_file(*runtime) ? "is a shared one" : "has a static copy, and exports it"));
  }
  if (!std::ranges::all_of(runtimes, [](const Library* each) { return is_runtime_file(*each); }))
    finding.remedy =
        "Link without -static-libstdc++, or hide the copy with -Wl,--exclude-libs,ALL.";
  return finding;
}

}  // namespace

std::optional<Finding> clash_of_cxx_runtimes(Process& process, const ProcessStacks& stacks,
                                             const Diagnosis& diagnosis) {
  const auto frames = frames_in_runtimes(diagnose::ending_frames(stacks));
  if (frames.empty()) return std::nullopt;
  const int tid = diagnose::ending_thread(stacks)->tid;
  const auto threw_bad_cast = [](const Frame& frame) {
    return frame.site->function == "std::__throw_bad_cast" ||
           frame.site->function == "__cxa_bad_cast";
  };
  if (diagnose::has_cause(diagnosis.findings) && std::ranges::none_of(frames, threw_bad_cast))
    return std::nullopt;

  if (std::ranges::any_of(frames, uses_facets)) {
    const auto copies = libraries_exporting(process, kLocaleEntry);
    if (copies.size() > 1) return describe_clash(copies, "in the locale code that they share", tid);
  }
  const auto mixed = mixed_in_exception(process, frames);
  if (!mixed.empty()) return describe_clash(mixed, "in a call from one into the other", tid);
  return std::nullopt;
}

}  // namespace pyext::dynamic_linking
