#pragma once

#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "inspect/report/stack_json.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"
#include "support/file.h"

namespace pyext::run {

// The file of `pyext run --report`: all crashes and deaths, and then the processes of the latest
// snapshot.
//
// The file is a whole report at every moment, and yet a crash costs only its own size to write.
// For that a second copy stands beside the file. An update appends to that copy, and swaps the two.
// A file that is bind-mounted cannot be swapped, so an update appends to the file itself.
class ReportFile {
 public:
  // Throws an Error if the file could not be written. It creates nothing.
  ReportFile(const std::string& path, double hang_seconds);
  ReportFile(const ReportFile&) = delete;
  ReportFile& operator=(const ReportFile&) = delete;
  ~ReportFile() { finish(); }

  void add_crash(const ProcessStacks& process);
  // Those that add_crash() has had count only for the findings about the job.
  void set_snapshot(std::span<const ProcessStacks> processes,
                    std::span<const UnreadableProcess> unreadable);
  // The process has ended, so its pid may be used again.
  void forget(int pid) { dying_.erase(pid); }
  // Throws an Error if it cannot. The file then stays as it was, and the next save makes up for it.
  void save();
  // Removes the second copy, and waits until the report is on the disk.
  void finish();

 private:
  struct Copy {
    Descriptor fd;
    size_t crash_bytes = 0;  // how much of crashes_ it has
    size_t size = 0;
  };

  void append(Copy& copy, const std::string& ending);
  void update_in_place(const std::string& ending);
  void update_spare(const std::string& ending);
  void publish_spare();
  void drop_spare();
  [[noreturn]] void fail(int reason) const;

  std::string path_;
  std::string spare_path_;
  bool in_place_;
  double hang_seconds_;
  std::string crashes_{kReportStart};                  // the report up to the end of the last crash
  std::vector<std::pair<int, std::string>> snapshot_;  // each process's pid and JSON
  std::set<int> crashed_;                              // their pids
  std::set<int> dying_;                                // those of them that have not ended yet
  std::vector<UnreadableProcess> unreadable_;
  JobFindingsJson job_findings_;  // of the snapshot
  Copy published_;
  Copy spare_;
};

}  // namespace pyext::run
