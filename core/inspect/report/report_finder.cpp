#include "inspect/report/report_finder.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestHeldLogLine = size_t{1} << 16;
constexpr size_t kMostOpenObjects = 100'000;
// A first line of an indented object is shorter, and a part of a line that a logger cut is longer.
constexpr size_t kShortLine = 64;
constexpr size_t kShortestPart = 1000;  // srun cuts at 1,024 bytes

size_t trailing_space(std::string_view text) {
  return text.size() - (text.find_last_not_of(" \t") + 1);
}

size_t shared_length(std::string_view a, std::string_view b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// Whether the line starts an object that is indented by no more than `indent`.
bool starts_object(std::string_view line, size_t indent) {
  const size_t at = trim(line).ends_with('{') ? line.rfind('{') : line.find("{\"");
  return at != kNowhere && !contains(line.substr(0, at), "\":") &&
         trailing_space(line.substr(0, at)) <= std::max<size_t>(indent, 1);
}

// Another message may come between two lines of a report. But a key that does not fit shows that a
// line is missing, and going on would give a stack with a gap.
bool is_misplaced_json(std::string_view line, size_t indent) {
  return contains(line, "\":") && !starts_object(line, indent);
}

// A writer that is killed leaves half a line, and the first line of its successor is added to that.
bool is_cut_by_new_object(JsonSyntax syntax, std::string_view line) {
  if (!line.ends_with('{') || !(line.starts_with(' ') || line.starts_with('\t')) ||
      line.size() >= kShortestPart || syntax.in_string()) {
    return false;
  }
  const auto is_invalid = [&](char c) { return syntax.add(c) == JsonSyntax::Step::kInvalid; };
  const auto valid = static_cast<size_t>(std::ranges::find_if(line, is_invalid) - line.begin());
  return valid == line.size() ? syntax.in_string() : valid + 1 == line.size();
}

// The first place, from `first` on, from which the line is a valid continuation.
std::optional<size_t> start_of_json(const JsonSyntax& syntax, std::string_view line, size_t first) {
  // A prefix holds no key.
  const size_t last = std::min({line.find("{\"", first), line.find("\":", first),
                                line.find_last_not_of(" \t"), first + LogPrefix::kLongest});
  for (size_t at = first; at <= last && at < line.size(); ++at) {
    if (syntax.accepts(line.substr(at))) return at;
  }
  return std::nullopt;
}

}  // namespace

void ReportFinder::add(std::string_view text) {
  line_ += text;
  if (line_.size() < kLongestHeldLogLine) return;
  const std::string part = std::exchange(line_, "");
  std::exchange(within_line_, true) ? scan(part) : read_start_of_line(part);
}

void ReportFinder::end_line() {
  std::exchange(within_line_, false) ? scan(line_) : read_start_of_line(line_);
  line_.clear();
  if (auto object = std::exchange(current_, std::nullopt)) keep_open(std::move(*object));
}

void ReportFinder::finish() {
  end_line();
  for (auto& [key, object] : std::exchange(open_, {})) object.scanner.abandon("it is cut short");
}

void ReportFinder::read_start_of_line(std::string_view text) {
  const size_t bracket = std::min(text.find("{\""), text.rfind('{'));
  prefix_ = text.substr(0, std::min(bracket, LogPrefix::kLongest));
  if (open_.empty() || trim(text).empty()) {
    scan(text);
    return;
  }
  const LogPrefix prefix(text);
  const auto found = likeliest_object(prefix.key());
  OpenObject& object = found->second;
  const auto start = continuation(object, text, prefix, open_.size() == 1);
  const bool same_prefix = prefix.key().starts_with(object.key);
  const size_t margin = same_prefix ? prefix.length_of(object.key.size()) : 0;
  if (same_prefix && object.indented && object.scanner.is_report() &&
      is_cut_by_new_object(object.scanner.syntax(), text.substr(margin))) {
    object.scanner.abandon(broken_at(text.substr(margin)));
    open_.erase(found);
    prefix_ = text.substr(0, margin);
    text = "{";
  } else if (start) {
    current_ = std::move(open_.extract(found).mapped());
    prefix_ = text.substr(0, *start);
    text.remove_prefix(*start);
  } else if ((open_.size() == 1 || same_prefix) && is_misplaced_json(text, object.indent)) {
    object.scanner.abandon(broken_at(text.substr(margin)));
    open_.erase(found);
  }
  scan(text);
}

// The one whose whole prefix the line has, or else the most of it, or else the latest.
ReportFinder::OpenObjects::iterator ReportFinder::likeliest_object(const std::string& key) {
  for (std::string start = key;;) {
    auto before = open_.upper_bound(start);
    if (before-- == open_.begin()) break;
    if (start.starts_with(before->first)) return before;
    start.resize(shared_length(start, before->first));
  }
  auto best = open_.find(last_key_);
  const auto consider = [&](OpenObjects::iterator other) {
    if (best == open_.end() || shared_length(key, other->first) > shared_length(key, best->first))
      best = other;
  };
  const auto after = open_.upper_bound(key);
  if (after != open_.end()) consider(after);
  if (after != open_.begin()) consider(std::prev(after));
  return best;
}

// Where in the line the object goes on, if it does.
std::optional<size_t> ReportFinder::continuation(const OpenObject& object, std::string_view line,
                                                 const LogPrefix& prefix, bool is_only_one) {
  const JsonSyntax& syntax = object.scanner.syntax();
  const bool same_prefix = prefix.key().starts_with(object.key);
  if (!same_prefix && starts_object(line, object.indent)) return std::nullopt;
  size_t start = same_prefix ? prefix.length_of(object.key.size()) : 0;
  if (object.indented && !syntax.in_string()) return start_of_json(syntax, line, start);

  if (!same_prefix && !is_only_one) return std::nullopt;
  if (syntax.in_string() && trim(line).ends_with('{') && !contains(line, "\"")) return std::nullopt;
  for (size_t i = 1; start > 0 && i < object.indent && line.substr(start).starts_with(' '); ++i)
    ++start;
  return start;
}

void ReportFinder::scan(std::string_view text) {
  while (!text.empty()) {
    if (!current_) {
      text.remove_prefix(std::min(text.find('{'), text.size()));
      if (text.empty()) return;
      current_.emplace(OpenObject{ReportScanner(listener_)});
    }
    const bool is_new = current_->size == 0;
    size_t used = current_->scanner.add(text);
    current_->size += used;
    if (!current_->scanner.has_ended()) return;
    // A string that was cut short swallows the {" that starts the next report.
    if (current_->scanner.syntax().depth() > 0 && text.substr(0, used).ends_with("{\"") &&
        (used > 2 || !is_new)) {
      used -= 2;
    }
    current_.reset();
    text.remove_prefix(used);
  }
}

void ReportFinder::keep_open(OpenObject object) {
  if (!std::exchange(object.has_prefix, true)) {
    if (prefix_.ends_with('[')) prefix_.pop_back();  // of an array of reports
    object.key = LogPrefix(prefix_).key();
    object.indent = trailing_space(prefix_);
    object.indented = object.size < kShortLine;
    if (object.indented && object.scanner.syntax().in_string() && !object.scanner.is_report())
      return;
  }
  if (object.indented && !object.scanner.syntax().in_string()) object.scanner.end_word();
  auto displaced = open_.find(object.key);
  if (displaced == open_.end() && open_.size() == kMostOpenObjects) displaced = open_.begin();
  if (displaced != open_.end()) {
    displaced->second.scanner.abandon(broken_at(prefix_ + "{"));
    open_.erase(displaced);
  }
  last_key_ = object.key;
  open_.emplace(last_key_, std::move(object));
}

}  // namespace pyext
