#include "inspect/report/report_reader.h"

#include "inspect/report/json.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext {
namespace {

using json::Json;

constexpr size_t kLongestHeldLine = size_t{1} << 20;
constexpr std::string_view kTagEnd = "]<stdout>:";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

ReportReader::ReportReader(Listener listener, bool wants_json)
    : listener_(std::move(listener)), wants_json_(wants_json) {
  string_listener_ = {
      .on_entry = [this](ReportList list, const std::string& text) { read_entry(list, text); },
      .on_damage = [this](std::string_view why) { note_damage(why); },
      .on_fragment =
          [this] {
            if (!after_damage_)
              note_damage(R"(its start, with the keys "format" and "processes", is missing)");
          },
      .on_report =
          [this] {
            after_damage_ = false;
            listener_.on_report();
          },
      .on_string = [](std::string_view, const std::string&) {}};
  scan_listener_ = string_listener_;
  scan_listener_.on_string = [this](std::string_view key, const std::string& quoted) {
    read_string(key, quoted);
  };
}

void ReportReader::add(std::string_view text) {
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    check_interrupt();
    read_line(line_.append(text.substr(0, end)), true);
    line_.clear();
    text.remove_prefix(end + 1);
  }
  line_ += text;
  if (line_.size() < kLongestHeldLine) return;
  // No label and no colour code has a brace in it.
  const size_t brace = line_.rfind('}');
  const size_t length = brace == std::string::npos ? line_.size() : brace + 1;
  read_line(std::string_view(line_).substr(0, length), false);
  line_.erase(0, length);
}

void ReportReader::read_line(std::string_view text, bool ends_line) {
  const std::string plain = without_terminal_codes(text);
  std::string_view line = plain;
  while (ends_line && line.ends_with('\r')) line.remove_suffix(1);
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const bool is_whole = ends_line && !writer_;

  // Launchers label each block or line with its writer, if they are asked to.
  std::vector<std::pair<std::string, std::string_view>> parts{{writer_.value_or(""), ""}};
  const size_t colon = line.substr(0, 12).find(": ");
  if (!writer_ && colon != std::string_view::npos && parse_unsigned(trim(line.substr(0, colon)))) {
    parts.back().first = trim(line.substr(0, colon));
    line.remove_prefix(colon + 2);
  }
  for (size_t end = line.find(kTagEnd); end != std::string_view::npos; end = line.find(kTagEnd)) {
    const size_t start = std::min(line.rfind('[', end), end);
    parts.back().second = line.substr(0, start);
    parts.emplace_back(line.substr(start, end - start), "");
    line.remove_prefix(end + kTagEnd.size());
    if (line.starts_with(" {\"format\":") || line.starts_with(" pyext-"))
      spaced_tags_ = true;  // Open MPI 5
    if (spaced_tags_ && line.starts_with(' ')) line.remove_prefix(1);
  }
  parts.back().second = line;
  writer_ = ends_line ? std::nullopt : std::optional(parts.back().first);

  std::string unlabelled;
  for (const auto& [writer, part] : parts) unlabelled += part;
  if (is_whole && pieces_.add_line(unlabelled)) {
    if (const auto whole = pieces_.take_whole()) add_from("pieces", *whole, true);
    return;
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool is_last = i + 1 == parts.size();
    add_from(parts[i].first, parts[i].second, is_last && ends_line);
  }
}

void ReportReader::add_from(const std::string& writer, std::string_view text, bool ends_line) {
  const auto entry = finders_.try_emplace(writer, scan_listener_).first;
  ReportFinder& finder = entry->second;
  finder.add(text);
  if (ends_line) finder.end_line();
  if (finder.is_idle()) finders_.erase(entry);
}

// A structured log has each line of a program's output as a string. Docker's keeps the line breaks,
// and cuts a long line into several strings.
void ReportReader::read_string(std::string_view key, const std::string& quoted) {
  const bool is_message = key == "log" || key == "msg" || key == "message" || key == "MESSAGE";
  if (!is_message && !contains(quoted, R"(\"processes\")")) return;
  const Json decoded = Json::parse(quoted, nullptr, false);
  if (!decoded.is_string()) return;
  const std::string text = without_terminal_codes(decoded.get_ref<const std::string&>());
  const std::vector<std::string_view> lines = split(text, '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    in_strings_.add(lines[i]);
    if (i + 1 < lines.size() || key != "log") in_strings_.end_line();
  }
}

void ReportReader::finish() {
  read_line(std::exchange(line_, ""), true);
  for (auto& [writer, finder] : std::exchange(finders_, {})) finder.finish();
  in_strings_.finish();
  for (size_t left = pieces_.drop_unfinished(); left > 0; --left) note_damage("it is cut short");
  after_damage_ = false;
}

void ReportReader::note_damage(std::string_view why) {
  after_damage_ = true;
  listener_.on_damage(why);
}

void ReportReader::read_entry(ReportList list, const std::string& text) {
  std::optional<ProcessStacks> process;
  std::optional<UnreadableProcess> unreadable;
  ReportEntry entry;
  std::string_view fault = "is not valid JSON";
  try {
    const json::Node& object = tree_.parse(text);
    fault = "is damaged";
    if (list == ReportList::kProcesses) {
      process = process_from_json(object, shared_);
    } else {
      unreadable = unreadable_from_json(object);
    }
    entry = {object.digest(), wants_json_ ? object.dump() : ""};
  } catch (const Error& error) {
    note_damage(fmt::format("a process in it {}: {}", fault, error.what()));
  }
  if (process) listener_.on_process(std::move(*process), entry);
  if (unreadable) listener_.on_unreadable(std::move(*unreadable), entry);
}

}  // namespace pyext
