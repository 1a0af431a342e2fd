#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "inspect/report/log_prefix.h"
#include "inspect/report/report_scanner.h"

namespace pyext {

// Finds the reports in a log.
//
// A scan starts at each "{". If the object goes on past its line, it stays open under the key of
// that line's prefix, and each later line goes to the open object whose prefix it shares. So the
// lines of several writers may alternate. In an indented object, the JSON of a line starts at the
// first place from which the rest is valid, whatever the prefix is. An object that is one long
// line, cut into parts, may be cut inside a string, so there only the same prefix is removed.
class ReportFinder {
 public:
  // `listener` must outlive it.
  explicit ReportFinder(const ScanListener& listener) : listener_(listener) {}

  // Any part of a line, without the line break.
  void add(std::string_view text);
  void end_line();
  // Ends the log. A report that is still open is cut short.
  void finish();
  bool is_idle() const { return open_.empty() && line_.empty() && !within_line_; }

 private:
  struct OpenObject {
    ReportScanner scanner;
    bool has_prefix = false;  // once its first line has ended
    std::string key;          // of its prefix
    size_t indent = 0;        // the white space between the prefix and the object
    bool indented = false;
    size_t size = 0;  // of its text so far
  };
  using OpenObjects = std::map<std::string, OpenObject>;

  void read_start_of_line(std::string_view text);
  OpenObjects::iterator likeliest_object(const std::string& key);
  static std::optional<size_t> continuation(const OpenObject& object, std::string_view line,
                                            const LogPrefix& prefix, bool is_only_one);
  void scan(std::string_view text);
  void keep_open(OpenObject object);

  const ScanListener& listener_;
  std::string line_;          // what has not been read of it
  bool within_line_ = false;  // whether its start has been read
  std::string prefix_;        // of this line
  std::optional<OpenObject> current_;
  OpenObjects open_;
  std::string last_key_;
};

}  // namespace pyext
