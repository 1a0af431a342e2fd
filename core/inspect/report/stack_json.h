#pragma once

#include <map>
#include <span>
#include <string>

#include "inspect/report/report_verdict.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"

namespace pyext {

// The annotations that have keys of their own in every frame. Others go under "annotations".
inline constexpr std::array<const char*, 2> kAnnotationKeys{"module_path", "node"};

// By the value of the Suspension.
inline constexpr std::array<std::string_view, 4> kSuspensionNames{"", "signal", "debugger",
                                                                  "frozen"};

// The report of docs/json.md, as one line of ASCII.
std::string stacks_as_json(std::span<const ProcessStacks> processes,
                           std::span<const UnreadableProcess> unreadable = {},
                           double hang_seconds = diagnose::kDefaultHangSeconds);

// The report's list of findings about the whole job: the verdict, and then those that processes
// carry.
class JobFindingsJson {
 public:
  JobFindingsJson() : JobFindingsJson(diagnose::kDefaultHangSeconds) {}
  explicit JobFindingsJson(double hang_seconds) : verdict_(hang_seconds) {}

  void add(const ProcessStacks& process);
  std::string text() const;

 private:
  using Host = std::optional<std::string>;

  ReportVerdict verdict_;
  std::vector<std::pair<Host, Finding>> findings_;
  std::map<std::pair<Host, int>, int> ranks_;  // by pid
};

// For a report that is written in parts: its start, the processes with commas between them, and its
// ending.
inline constexpr std::string_view kReportStart = R"({"format":1,"processes":[)";
std::string process_as_json(const ProcessStacks& process);
std::string report_ending(std::span<const UnreadableProcess> unreadable,
                          const JobFindingsJson& findings);

// The note that a report gives a thread with unplaced frames.
std::string unplaced_note(std::string_view why);

}  // namespace pyext
