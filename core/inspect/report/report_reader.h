#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "inspect/report/pieces.h"
#include "inspect/report/report_finder.h"
#include "inspect/report/stack_json_reader.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"

namespace pyext {

// What a report says of one process, as JSON.
struct ReportEntry {
  uint64_t digest = 0;  // equal for equal content, whatever the order of keys and the layout
  std::string json;     // one line; empty unless it is wanted
};

// Reads JSON reports back from a stream of text, holding one process at a time for each writer.
// It first undoes what terminals and launchers do to text: colours, the labels of `srun --label`
// and `mpirun --tag-output`, and pieces. A ReportFinder for each writer does the rest.
class ReportReader {
 public:
  struct Listener {
    // The process is valid while the reader lives.
    std::function<void(ProcessStacks, const ReportEntry&)> on_process;
    std::function<void(UnreadableProcess, const ReportEntry&)> on_unreadable;
    // `why` completes "skipped a report, as".
    std::function<void(std::string_view why)> on_damage;
    // A whole report was read, even if it lists no process.
    std::function<void()> on_report;
  };

  ReportReader(Listener listener, bool wants_json);
  ReportReader(const ReportReader&) = delete;
  ReportReader& operator=(const ReportReader&) = delete;

  // Any part of the stream, in UTF-8.
  void add(std::string_view text);
  // Ends a stream. Another may follow.
  void finish();

 private:
  void read_line(std::string_view text, bool ends_line);
  void add_from(const std::string& writer, std::string_view text, bool ends_line);
  void read_string(std::string_view key, const std::string& quoted);
  void read_entry(ReportList list, const std::string& text);
  void note_damage(std::string_view why);

  Listener listener_;
  bool wants_json_;
  ScanListener scan_listener_;
  ScanListener string_listener_;  // the same, but it looks into no strings
  ReportFinder in_strings_{string_listener_};
  std::map<std::string, ReportFinder> finders_;  // by writer
  PieceJoiner pieces_;
  std::string line_;
  std::optional<std::string> writer_;  // of a long line whose start has been read
  bool spaced_tags_ = false;
  bool after_damage_ = false;  // so fragments are the rest of a report that was named already
  json::Tree tree_;
  SharedParts shared_;
};

}  // namespace pyext
