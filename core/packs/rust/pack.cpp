// Extensions written in Rust.

#include "packs/pack.h"

#include <csignal>

#include "inspect/builds/backend.h"
#include "inspect/diagnose/ending.h"
#include "packs/rust/panic.h"
#include "support/text.h"

namespace pyext::rust {
namespace {

// Stripping leaves the name of the variable that the standard library's panic hook reads.
bool has_standard_library(Library* library) {
  const Binary* binary = library ? library->binary() : nullptr;
  return binary && binary->answers().ask("rust", "", [&] {
    const Elf64_Shdr* constants = binary->elf().section(".rodata");
    return constants && contains(text_of(binary->elf().content(*constants)), "RUST_BACKTRACE");
  });
}

Finding describe(const Panic& panic, int tid) {
  Finding finding{.kind = "rust_panic", .cause = "A Rust panic", .tids = {tid}};
  if (panic.place) {
    const auto& [file, line, column] = *panic.place;
    finding.cause += fmt::format(" at {}:{}:{}", file, line, column);
    finding.facts = {{"file", file}, {"line", int64_t{line}}};
  }
  if (panic.message.empty()) {
    finding.cause += ", with no message that pyext can read.";
  } else {
    finding.cause += ": " + panic.message;
    finding.facts["what"] = panic.message;
  }
  if (!panic.unwinds) {
    finding.evidence = {"It aborted without unwinding, as in a build with panic = \"abort\"."};
    finding.remedy = "Return an error instead, or let the panic unwind and catch it, as PyO3 does.";
    return finding;
  }
  finding.evidence = {panic.second_message.empty()
                          ? "It unwinds, and nothing catches it."
                          : fmt::format("Its unwinding ended in a {}.", panic.second_message)};
  finding.remedy =
      "Return an error instead, or use std::panic::catch_unwind in the extern \"C\" function.";
  return finding;
}

void diagnose_panic(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  const auto frames = diagnose::ending_frames(stacks);
  if (!stacks.crash || frames.empty()) return;
  // Older releases end a nested panic with a trap instruction.
  const int signal = stacks.crash->signal;
  if (signal != SIGABRT && signal != SIGILL && signal != SIGTRAP) return;
  Process& process = stop.process();
  if (!has_standard_library(process.libraries().at(frames.front().pc))) return;
  // With panic = "abort", older releases leave out the unwind information.
  const Address end = frames.back().site->module == frames.front().site->module
                          ? Address(UINT64_MAX / 2)
                          : frames.back().sp;
  if (const auto panic = read_panic(process, {frames.front().sp, end}))
    diagnosis.findings.insert(diagnosis.findings.begin(), describe(*panic, stacks.crash->tid));
}

ThrowPoint::Thrown as_thrown(const Panic& panic) {
  if (!panic.place) return {"Rust panic", panic.message};
  const auto& [file, line, column] = *panic.place;
  return {fmt::format("Rust panic at {}:{}:{}", file, line, column), panic.message};
}

// The standard library's own functions lose their names when a library is stripped. So a panic is
// met where it leaves that library: at the unwinder, or at abort().
std::optional<ThrowPoint::Thrown> read_at_unwinder(Process& process, const Registers& registers) {
  const auto panic = read_starting_panic(process, registers.argument(0), registers.sp());
  return panic ? std::optional(as_thrown(*panic)) : std::nullopt;
}

std::optional<ThrowPoint::Thrown> read_at_abort(Process& process, const Registers& registers) {
  const auto caller = registers.return_address(process.memory());
  if (!caller || !has_standard_library(process.libraries().at(*caller))) return std::nullopt;
  const auto panic = read_panic(process, {registers.sp(), Address(UINT64_MAX / 2)});
  // One that unwinds has been met at the unwinder.
  return panic && !panic->unwinds ? std::optional(as_thrown(*panic)) : std::nullopt;
}

// PyO3's macros put "__pymethod_run__" around a method, and "__pyfunction_run" around a function.
// The user's own code is often inlined into those.
void rename_wrapper(Site& site, Library& /*library*/) {
  for (const std::string_view prefix : {"::__pymethod_", "::__pyfunction_"}) {
    const size_t at = site.function.rfind(prefix);
    if (at == std::string::npos) continue;
    site.function.erase(at + 2, prefix.size() - 2);
    if (prefix == "::__pymethod_" && site.function.ends_with("__"))
      site.function.resize(site.function.size() - 2);
    site.wraps_namesake = true;
  }
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.glue = {
      {"PyO3", {"pyo3::", "pyo3_ffi::"}, {}, true},
      {"rayon", {"rayon::", "rayon_core::"}, {}, true},
      {"Rust's library",
       {"core::ops::function::", "core::panic::unwind_safe::", "std::panic::catch_unwind",
        "std::panicking::try", "std::panicking::catch_unwind", "__rust_try",
        "std::sys::backtrace::", "std::sys_common::backtrace::",
        "std::thread::Builder::spawn_unchecked", "std::thread::Builder>::spawn_unchecked",
        "std::thread::lifecycle::", "std::thread::local::", "std::sys::thread::",
        "std::sys::pal::unix::thread::", "std::sys::unix::thread::", "alloc::boxed::Box<…> as Fn"},
       {},
       true}};
  pack.rename = rename_wrapper;
  pack.diagnose = diagnose_panic;
  pack.stepping = {
      .source_folders = {"/rustc/", "/rustc-", "/rustlib/", "/rust/deps/", "cargo/registry/"},
      .generated_wrappers = {"pyo3::", "::trampoline", "::__pyfunction_", "::__pymethod_"},
      .helpers = {"core::", "alloc::", "<core::", "<alloc::", "<std::"}};
  // Nearly every crate has a src/lib.rs.
  static const builds::Language kLanguage{
      .name = "Rust",
      .extensions = {".rs"},
      .foreign_paths = {"/rustc/", "/rustc-", "/rust/deps/", "cargo/registry/", "cargo/git/"}};
  pack.source_language = &kLanguage;
  pack.throw_points = {{"_Unwind_RaiseException", false, read_at_unwinder},
                       {"abort", true, read_at_abort}};
  return pack;
}

}  // namespace pyext::rust
