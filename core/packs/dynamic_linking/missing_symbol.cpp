#include "packs/dynamic_linking/missing_symbol.h"

#include <algorithm>
#include <cstring>

#include "inspect/diagnose/ending.h"
#include "inspect/symbols/dependencies.h"
#include "packs/dynamic_linking/twins.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::dynamic_linking {
namespace {

std::string shown_name(std::string_view symbol) {
  constexpr size_t kLongestShownName = 400;
  return shortened(readable_name(symbol), kLongestShownName);
}

std::string_view name_of(Abi abi) {
  switch (abi) {
    case Abi::kOldLibstdcxx:
      return "libstdc++'s old ABI";
    case Abi::kNewLibstdcxx:
      return "libstdc++'s C++11 ABI";
    case Abi::kLibcxx:
      return "libc++";
  }
  return "";
}

std::string flags_for(Abi wanted, Abi present) {
  if (wanted == Abi::kLibcxx) return "-stdlib=libc++";
  return fmt::format("{}-D_GLIBCXX_USE_CXX11_ABI={}",
                     present == Abi::kLibcxx ? "-stdlib=libstdc++ " : "",
                     wanted == Abi::kNewLibstdcxx ? 1 : 0);
}

void explain_twin(const LoadFailure& failure, const Twin& twin, Finding& finding) {
  const std::string_view user = base_name(failure.library);
  const std::string_view provider = base_name(twin.library);
  const Abi needed = abi_of(demangle(failure.symbol));
  const Abi offered = abi_of(demangle(twin.symbol));
  finding.facts["twin"] = twin.symbol;
  finding.facts["other_library"] = twin.library;
  finding.evidence.push_back(fmt::format("{} has {}.", twin.library, shown_name(twin.symbol)));
  switch (twin.kind) {
    case Twin::Kind::kSame:
      finding.cause += fmt::format("it is not linked with {}, which has the symbol.", provider);
      finding.remedy =
          fmt::format("Link {} with {}, or load that first with RTLD_GLOBAL.", user, provider);
      break;
    case Twin::Kind::kOtherAbi:
      finding.cause += fmt::format("it was built for {}, and {} for {}.", name_of(needed), provider,
                                   name_of(offered));
      finding.remedy = fmt::format("Rebuild {} with {}.", user, flags_for(offered, needed));
      break;
    case Twin::Kind::kOtherLanguage:
      finding.cause += fmt::format("it and {} disagree on whether that is C or C++.", provider);
      finding.remedy = "Declare the function extern \"C\" wherever C++ code sees it.";
      break;
    case Twin::Kind::kOtherParameters:
      finding.cause += fmt::format("it was built against another version of {}.", provider);
      finding.remedy = fmt::format(
          "Rebuild {} against the {} that is installed, or install the version that it was built "
          "for.",
          user, provider);
      break;
  }
}

void explain_symbol(Process& process, const LoadFailure& failure, std::string_view python_version,
                    Finding& finding) {
  const std::string_view user = base_name(failure.library);
  finding.facts["symbol"] = failure.symbol;
  finding.cause = fmt::format("{} needs an undefined symbol: ", user);
  finding.evidence.push_back(
      fmt::format("{} needs {}{}.", failure.library, shown_name(failure.symbol),
                  failure.version.empty() ? "" : ", version " + failure.version));
  std::optional<Twin> twin = find_twin(process, failure.symbol, failure.library);
  // Then the name is right, and the library has it in another version.
  if (twin && twin->kind == Twin::Kind::kSame && !failure.version.empty())
    twin->kind = Twin::Kind::kOtherParameters;
  if (twin) {
    explain_twin(failure, *twin, finding);
  } else if (!python_version.empty() &&
             (failure.symbol.starts_with("Py") || failure.symbol.starts_with("_Py"))) {
    finding.cause += fmt::format("Python {} does not have it.", python_version);
    finding.remedy = fmt::format("Rebuild or reinstall {} for this Python.", user);
  } else {
    finding.cause += "pyext finds it in none of the libraries.";
    finding.remedy = fmt::format(
        "Link {} with the code that defines it, or install the versions that it was built against.",
        user);
  }
}

// A library exports each of its versions as a symbol. Empty if it has none of this family.
std::string newest_version_like(const ElfFile& library, std::string_view version) {
  const std::string_view family = version.substr(0, version.find_first_of("0123456789"));
  std::string newest;
  for (const Symbol& symbol : SymbolTable(library, SHT_DYNSYM).containing(family)) {
    const std::string name(symbol.name);
    if (symbol.value == 0 && name.find_first_of("0123456789") == family.size() &&
        ::strverscmp(name.c_str(), newest.c_str()) > 0)
      newest = name;
  }
  return newest;
}

// Another file of the provider's name that would have done; empty if there is none.
std::string file_with_version(Process& process, const LoadFailure& failure) {
  const auto user = open_library(process, failure.library);
  if (!user) return "";
  for (const std::string& folder : search_folders(process, *user, failure.library)) {
    const std::string path = fmt::format("{}/{}", folder, base_name(failure.provider));
    const auto other = open_library(process, path);
    if (other && SymbolTable(*other, SHT_DYNSYM).find(failure.version)) return path;
  }
  return "";
}

void explain_version(Process& process, const LoadFailure& failure, Finding& finding) {
  const std::string_view user = base_name(failure.library);
  const std::string_view provider = base_name(failure.provider);
  finding.facts["other_library"] = failure.provider;
  finding.cause = fmt::format("{} needs the version {}, which the {} that was loaded lacks.", user,
                              failure.version, provider);
  const auto loaded = open_library(process, failure.provider);
  const std::string newest = loaded ? newest_version_like(*loaded, failure.version) : "";
  finding.evidence.push_back(fmt::format("The loader took {}{}.", failure.provider,
                                         newest.empty() ? "" : ", which goes up to " + newest));
  const std::string better = file_with_version(process, failure);
  // The C library cannot be replaced apart from its loader.
  if (better.empty() || is_c_runtime_file(provider)) {
    finding.remedy = fmt::format("Use a newer {}, or rebuild {} against this one.", provider, user);
    return;
  }
  finding.evidence.push_back(fmt::format("{} has that version.", better));
  finding.remedy = fmt::format("Update the older copy, or set LD_PRELOAD={}.", better);
}

}  // namespace

Finding explain_failure(Process& process, const LoadFailure& failure, const ProcessStacks& stacks) {
  Finding finding{.kind = "undefined_symbol",
                  .tids = {diagnose::ending_thread(stacks)->tid},
                  .facts = {{"library", failure.library}},
                  .is_guess = failure.is_guess};
  if (!failure.version.empty()) finding.facts["version"] = failure.version;
  if (failure.symbol.empty()) {
    explain_version(process, failure, finding);
  } else {
    explain_symbol(process, failure, stacks.python_version, finding);
  }
  if (failure.is_guess)
    finding.evidence.emplace_back("If the last traceback is about something else, ignore this.");
  return finding;
}

}  // namespace pyext::dynamic_linking
