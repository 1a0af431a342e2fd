#include "inspect/report/report_scanner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace pyext {
namespace {

using Step = JsonSyntax::Step;

constexpr size_t kLargestEntry = size_t{1} << 30;

bool is_known_format(std::string_view format) {
  return format == "1" || format == "1.0";
}

bool is_number(const std::optional<std::string>& text) {
  return text && parse_unsigned(text->substr(0, text->find('.')));
}

}  // namespace

std::string broken_at(std::string_view text) {
  return fmt::format(
      "it is cut short, damaged, or mixed with another, at `{}`. To keep the reports of a job "
      "apart, give mpirun --tag-output, or srun --label",
      shortened(trim(text.substr(0, 200)), 40));
}

size_t ReportScanner::add(std::string_view text) {
  size_t used = 0;
  while (used < text.size() && !ended_) {
    const size_t plain = syntax_.skippable(text.substr(used));
    if (plain > 0) text_ += text.substr(used, plain);
    used += plain;
    if (used == text.size()) break;
    const char c = text[used];
    const Step step = syntax_.add(c);
    if (step == Step::kInvalid) {
      const bool too_deep = syntax_.depth() == JsonSyntax::kDeepest;
      if (is_report()) abandon(too_deep ? "it is nested too deeply" : broken_at(text.substr(used)));
      ended_ = true;
      break;
    }
    if (in_format_ && !syntax_.in_string() && (c == ',' || c == '}')) end_format();
    text_ += c;
    ++used;
    if (step != Step::kOther) take(step, c);
  }
  if (text_.size() > kLargestEntry) abandon("a process in it takes more than 1 GiB");
  return used;
}

void ReportScanner::take(Step step, char c) {
  const bool in_entry = list_ && syntax_.depth() > list_depth_;
  if (step == Step::kOpen) {
    open(c);
  } else if (step == Step::kClose) {
    close(c);
  } else if (step == Step::kKeyStart || step == Step::kValueStart) {
    if (!in_entry) text_ = c;
    token_start_ = text_.size() - 1;
    in_format_ = !list_ && step == Step::kValueStart && key_ == "format" &&
                 objects_.back().depth == syntax_.depth();
    if (step == Step::kValueStart && list_ && !in_entry)
      listener_->on_damage("a process in it is damaged: it is not an object");
  } else if (step == Step::kKeyEnd) {
    end_key();
  } else if (!list_) {
    listener_->on_string(key_, text_);
  }
}

void ReportScanner::end_key() {
  const std::string_view key =
      std::string_view(text_).substr(token_start_ + 1, text_.size() - token_start_ - 2);
  if (!list_) {
    key_ = key;
    if (key == "folded" || key == "python_state" || key == "free_threaded")
      listener_->on_fragment();
  }
  after_processes_key_ = list_ && key == "processes";
}

// A report that is cut short where a value is due seems to have the next report as that value. No
// entry has a list of processes, so that list gives it away.
void ReportScanner::restart_at_inner_report() {
  const std::string start = text_.substr(entry_brackets_.back());
  abandon(broken_at(start));
  *this = ReportScanner(*listener_);
  add(start);
}

void ReportScanner::end_format() {
  in_format_ = false;
  Object& report = objects_.back();
  report.format = trim(text_);
  for (auto& [list, json] : std::exchange(report.waiting, {})) deliver(list, std::move(json));
}

void ReportScanner::open(char bracket) {
  const int depth = syntax_.depth();
  if (list_) {
    if (depth == list_depth_ + 1) text_ = bracket;
    if (bracket == '[' && after_processes_key_) {
      restart_at_inner_report();
      return;
    }
    after_processes_key_ = false;
    entry_brackets_.push_back(text_.size() - 1);
    return;
  }
  const std::string key = std::exchange(key_, "");
  if (bracket == '{') {
    objects_.push_back({depth});
  } else if (objects_.back().depth == depth - 1 && (key == "processes" || key == "unreadable")) {
    list_ = key == "processes" ? ReportList::kProcesses : ReportList::kUnreadable;
    list_depth_ = depth;
    objects_.back().has_processes |= list_ == ReportList::kProcesses;
  }
}

void ReportScanner::close(char bracket) {
  const int depth = syntax_.depth();
  if (list_) {
    after_processes_key_ = false;
    if (depth >= list_depth_) entry_brackets_.pop_back();
    if (depth == list_depth_) deliver(*list_, std::exchange(text_, ""));
    if (depth < list_depth_) list_.reset();
    return;
  }
  if (bracket == '}') {
    const Object object = std::move(objects_.back());
    objects_.pop_back();
    end_report(object);
  }
  ended_ = depth == 0;
}

void ReportScanner::end_report(const Object& report) {
  const auto has_threads = [](const auto& entry) { return contains(entry.second, "\"threads\""); };
  if (!report.has_processes) {
    if (is_number(report.format)) listener_->on_damage("it has no list of \"processes\"");
  } else if (!report.format) {
    if (std::ranges::any_of(report.waiting, has_threads))
      listener_->on_damage("its key \"format\" is missing");
  } else if (is_known_format(*report.format)) {
    listener_->on_report();
  } else {
    listener_->on_damage(fmt::format(
        "its format is {}, not 1{}", shortened(*report.format, 20),
        is_number(report.format) ? ", so a newer pyext wrote it. Merge it with that pyext" : ""));
  }
}

void ReportScanner::deliver(ReportList list, std::string json) {
  Object& report = objects_.back();
  if (!report.format) {
    report.waiting.emplace_back(list, std::move(json));
  } else if (is_known_format(*report.format)) {
    listener_->on_entry(list, json);
  }
}

bool ReportScanner::is_report() const {
  return in_format_ || std::ranges::any_of(objects_, [](const Object& object) {
           return object.has_processes || is_number(object.format);
         });
}

void ReportScanner::abandon(std::string_view why) {
  if (!std::exchange(ended_, true) && is_report()) listener_->on_damage(why);
}

}  // namespace pyext
