#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/report/json_syntax.h"

namespace pyext {

// The lists of a report.
enum class ReportList : uint8_t { kProcesses, kUnreadable };

struct ScanListener {
  // Gets the JSON of one entry of a list.
  std::function<void(ReportList, const std::string& json)> on_entry;
  // `why` completes "skipped a report, as".
  std::function<void(std::string_view why)> on_damage;
  // A process, thread or frame was found outside any report.
  std::function<void()> on_fragment;
  // A report has ended well.
  std::function<void()> on_report;
  // Gets a string value outside a report, in its quotes, that may hold the text of a report.
  std::function<void(std::string_view key, const std::string& json)> on_string;
};

// Scans a JSON object that may be a report, or may hold one. A report is an object with the keys
// "format" and "processes", in any order. Each entry is passed on as it ends, so the scanner holds
// only one, unless "format" comes after them.
class ReportScanner {
 public:
  explicit ReportScanner(const ScanListener& listener) : listener_(&listener) {}

  // The first text starts with "{". Returns how much of `text` belongs to the object. That is all
  // of it, unless the object ends or turns out not to be JSON.
  size_t add(std::string_view text);
  // Marks a line break between two tokens.
  void end_word() { syntax_.end_word(); }
  // Ends the scan before the object has ended, and tells the listener if a report is lost.
  void abandon(std::string_view why);

  bool has_ended() const { return ended_; }
  // Whether one of the keys of a report has been seen.
  bool is_report() const;
  const JsonSyntax& syntax() const { return syntax_; }

 private:
  // What is known of an object that has not ended.
  struct Object {
    int depth = 0;
    std::optional<std::string> format;  // as it is written
    bool has_processes = false;
    std::vector<std::pair<ReportList, std::string>> waiting;  // for "format"
  };

  void take(JsonSyntax::Step step, char c);
  void open(char bracket);
  void close(char bracket);
  void end_key();
  void restart_at_inner_report();
  void end_format();
  void end_report(const Object& report);
  void deliver(ReportList list, std::string json);

  const ScanListener* listener_;
  JsonSyntax syntax_;
  std::vector<Object> objects_;  // outside the entries, outermost first
  std::optional<ReportList> list_;
  int list_depth_ = 0;
  std::string text_;  // of the current entry, or else since the start of the last key or value
  size_t token_start_ = 0;              // in `text_`
  std::string key_;                     // the last one
  std::vector<size_t> entry_brackets_;  // where the open ones are in `text_`
  bool after_processes_key_ = false;    // within an entry
  bool in_format_ = false;
  bool ended_ = false;
};

// The reason to give for a report that cannot go on with `text`.
std::string broken_at(std::string_view text);

}  // namespace pyext
