#include "packs/sanitizers/report.h"

#include <algorithm>
#include <array>

#include "inspect/symbols/memory_search.h"
#include "support/text.h"

namespace pyext::sanitizers {
namespace {

using Frames = std::span<const Frame>;

constexpr size_t kLongestLine = 300;
constexpr size_t kLongestReport = 64 << 10;
constexpr std::string_view kPtraceHint = "does not work under ptrace";
constexpr std::string_view kToolSuffix = "Sanitizer: ";

// The runtimes format each line in a buffer on the stack, so the last ones are still there.
std::string line_on_stack(Process& process, Frames frames, std::string_view start) {
  constexpr uint64_t kReach = 16 << 10;
  const Address sp = frames.front().sp;
  const auto found = find_text(process, {sp - kReach, sp + (kReach / 4)}, start, 1);
  if (found.empty()) return "";
  const Address end = line_around(process.memory(), found.front(), kLongestLine).end;
  return read_text(process.memory(), {found.front(), end});
}

// The first report to which a word of `range` points. It has pages of its own.
std::string report_behind(Memory& memory, AddressRange range) {
  constexpr uint64_t kPage = 4096;
  for (Address at = range.start; at < range.end; at = at + kPage) {
    for (const Address word : memory.words({at, range.end}, kPage / kWord)) {
      if (!word || word.value() % kPage != 0 || memory.try_read<char>(word) != '=') continue;
      // "ABORTING" may have been written over its first line.
      std::string text = memory.read_string(word, kLongestReport);
      text += memory.read_string(word + text.size() + 1, kLongestReport);
      if (contains(text, "Sanitizer")) return text;
    }
  }
  return "";
}

// AddressSanitizer keeps all that it has printed. Older releases have wiped that by now, but hold a
// copy in the frame that ends the process. Empty for the other sanitizers.
std::string kept_report(Process& process, Library& runtime, Frames frames) {
  constexpr uint64_t kMostVariables = 32 << 20;
  if (!runtime.find_exported("__asan_init")) return "";
  const auto bounded = [](Address start, uint64_t size) {
    return AddressRange{start, start + std::min(size, uint64_t{kMostVariables})};
  };
  const Address sp = frames.front().sp;
  std::string text =
      report_behind(process.memory(), bounded(sp, static_cast<uint64_t>(frames.back().sp - sp)));
  for (const Elf64_Phdr& segment : runtime.binary()->elf().segments()) {
    if (!text.empty() || segment.p_type != PT_LOAD || !(segment.p_flags & PF_W)) continue;
    const Address start = runtime.load_address(segment.p_vaddr / kWord * kWord);
    text = report_behind(process.memory(), bounded(start, segment.p_memsz));
  }
  return text;
}

// From "SUMMARY: AddressSanitizer: heap-buffer-overflow file.c:3 in f".
std::optional<Report> parse_summary(std::string_view line) {
  take_word(line);
  const size_t suffix = line.find(kToolSuffix);
  if (suffix == std::string_view::npos) return std::nullopt;
  Report report{.tool = std::string(trim(line.substr(0, line.find(':'))))};
  line.remove_prefix(suffix + kToolSuffix.size());
  // The name of the error may have spaces. The place that follows has other marks.
  for (auto word = take_word(line); !word.empty(); word = take_word(line)) {
    if (word.find_first_of("/.:<") != std::string_view::npos || word.starts_with('(')) break;
    report.error += fmt::format("{}{}", report.error.empty() ? "" : " ", word);
  }
  return report;
}

// A line of a report, without the escape sequences that color it on a terminal.
std::string without_colors(std::string_view line) {
  std::string plain;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '\x1b') {
      at = std::min(line.find('m', at), line.size());
    } else {
      plain += line[at];
    }
  }
  return plain;
}

std::optional<Report> parse_kept(std::string_view text) {
  constexpr auto kAccesses = std::to_array<std::string_view>({"READ of size", "WRITE of size"});
  std::vector<std::string> details;
  std::optional<Report> report;
  for (const std::string_view colored : split(text, '\n')) {
    const std::string line = shortened(without_colors(colored), kLongestLine);
    if (line.starts_with("SUMMARY: ")) report = parse_summary(line);
    if (details.size() < 2 && (starts_with_any(line, kAccesses) || contains(line, " is located ")))
      details.push_back(line);
  }
  // The summary may be turned off, or cut off.
  if (!report && contains(text, "ERROR: AddressSanitizer"))
    report = Report{.tool = "AddressSanitizer"};
  if (report) report->details = std::move(details);
  return report;
}

// The compiler calls one handler for each kind of check.
std::optional<Report> undefined_behavior(Frames frames) {
  constexpr std::string_view kHandler = "__ubsan_handle_";
  const std::string& entry = frames.back().site->function;
  if (!entry.starts_with(kHandler)) return std::nullopt;
  std::string check = entry.substr(kHandler.size());
  for (const std::string_view suffix : {"_abort", "_v1"}) {
    if (check.ends_with(suffix)) check.resize(check.size() - suffix.size());
  }
  std::ranges::replace(check, '_', '-');
  return Report{"UndefinedBehaviorSanitizer", check};
}

}  // namespace

std::optional<Report> read_report(Process& process, Library& runtime, Frames frames) {
  if (auto report = undefined_behavior(frames)) return report;
  const std::string kept = kept_report(process, runtime, frames);
  if (contains(kept, kPtraceHint) || !line_on_stack(process, frames, kPtraceHint).empty())
    return Report{.tool = "LeakSanitizer", .could_not_check = true};
  if (auto report = parse_kept(kept)) return report;
  if (auto report = parse_summary(line_on_stack(process, frames, "SUMMARY: "))) return report;
  if (!runtime.find_exported("__tsan_init")) return std::nullopt;
  const bool is_race = std::ranges::any_of(
      frames, [](const Frame& frame) { return frame.site->function == "__tsan::ReportRace"; });
  return Report{"ThreadSanitizer", is_race ? "data race" : ""};
}

}  // namespace pyext::sanitizers
