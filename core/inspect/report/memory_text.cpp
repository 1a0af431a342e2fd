#include "inspect/report/memory_report.h"
#include "support/text.h"

namespace pyext {
namespace {

using heap::size_text;

std::string size_row(uint64_t bytes, std::string_view what, size_t indent = 0) {
  return fmt::format("{:>8}  {:{}}{}\n", size_text(bytes), "", indent, printable(what));
}

std::string block_rows(const heap::Survey& survey, const std::string& device, uint64_t& total) {
  std::string text;
  for (const heap::BlockTotal& each : survey.blocks) {
    if (each.device != device) continue;
    text += size_row(each.bytes, each.category + ", in " + count_of(each.count, "block"));
    total += each.bytes;
  }
  return text;
}

std::string holder_rows(const std::vector<heap::Holder>& holders, const std::string& device,
                        std::string_view heading, const Style& style) {
  std::string text;
  for (const heap::Holder& each : holders) {
    if (each.device == device) text += "  " + heap::holder_line(each) + "\n";
  }
  return text.empty() ? "" : "\n" + style.heading(heading) + "\n" + text;
}

std::string process_heading(const heap::Survey& survey) {
  switch (survey.basis) {
    case heap::Survey::Basis::kResident:
      return size_text(survey.process_bytes) + " is resident:";
    case heap::Survey::Basis::kCore:
      return "The core has " + size_text(survey.process_bytes) + " of memory:";
    default:
      return "In the process:";
  }
}

std::string process_rows(const heap::Survey& survey, size_t type_count,
                         std::vector<std::string>& notes) {
  uint64_t counted = survey.object_bytes;
  std::string text = block_rows(survey, "", counted);
  text += size_row(survey.object_bytes, count_of(survey.object_count, "Python object"));
  for (const heap::TypeTotal& type :
       std::span(survey.types).first(std::min(type_count, survey.types.size()))) {
    text +=
        size_row(type.bytes + type.attribute_bytes, with_commas(type.count) + " " + type.name, 2);
  }
  if (survey.basis == heap::Survey::Basis::kUnknown) return text;
  if (counted <= survey.process_bytes) {
    text += size_row(survey.process_bytes - counted,
                     "the rest: native code's own memory, libraries, and what allocators keep");
  } else {
    notes.emplace_back(
        "The parts add up to more than the whole. They count as allocated, and some of their pages "
        "were never written, are swapped out, or map a file.");
  }
  return text;
}

std::string closing_lines(const std::vector<std::string>& notes, std::optional<double> pause,
                          const Style& style) {
  std::string text;
  for (const std::string& note : notes) text += style.warning(note) + "\n";
  if (pause) text += fmt::format("The process was paused for {:.2f} s.\n", *pause);
  return text.empty() ? "" : "\n" + text;
}

std::string share_line(const heap::ValueSurvey::Share& share) {
  std::string line = size_text(share.alone);
  if (!share.device.empty()) line += " on " + printable(share.device);
  line += " alone";
  if (share.shared == 0) return line;
  std::vector<std::string> others;
  others.reserve(share.shared_with.size());
  for (const heap::Place& place : share.shared_with) others.push_back(heap::place_text(place));
  return fmt::format("{}, and {} shared with {}", line, size_text(share.shared),
                     others.empty() ? "others" : list_of(others));
}

}  // namespace

std::string memory_as_text(const heap::Survey& survey, size_t type_count,
                           std::optional<double> pause, const Style& style) {
  std::vector<std::string> notes = survey.notes;
  if (survey.cut != heap::Survey::Cut::kNone)
    notes.emplace_back(
        "There is too little free memory for pyext to read all objects, so all figures are lower "
        "bounds. Read a core of the process on a larger machine.");
  std::string text = style.heading(process_heading(survey)) + "\n";
  text += process_rows(survey, type_count, notes);
  text += holder_rows(survey.holders, "", "The largest holders:", style);
  std::string device;
  for (const heap::BlockTotal& block : survey.blocks) {
    if (std::exchange(device, block.device) == block.device) continue;
    uint64_t total = 0;
    const std::string rows = block_rows(survey, device, total);
    text +=
        "\n" + style.heading(fmt::format("{} is on {}:", size_text(total), device)) + "\n" + rows;
    text += holder_rows(survey.holders, device, "The largest holders:", style);
  }
  return text + closing_lines(notes, pause, style);
}

std::string memory_as_text(const heap::ValueSurvey& survey, std::optional<double> pause,
                           const Style& style) {
  const heap::Place& place = survey.place;
  std::string text =
      style.heading(fmt::format("`{}`, the {} at {}, holds:", place.path,
                                place.type.empty() ? "value" : place.type, hex(place.address))) +
      "\n";
  for (const heap::ValueSurvey::Share& share : survey.shares)
    text += "  " + share_line(share) + "\n";
  text += "\n" + style.heading("Its largest parts:") + "\n";
  for (const heap::Holder& part : survey.parts) text += "  " + heap::holder_line(part) + "\n";
  if (survey.referrers.empty()) {
    text += "\nNo variable leads to it: only native code holds it, or it is garbage.\n";
  } else {
    text += "\n" + style.heading("It is referred to by:") + "\n";
  }
  for (const heap::Place& each : survey.referrers) text += "  " + heap::place_text(each) + "\n";
  if (const uint64_t more = survey.referrer_count - survey.referrers.size(); more > 0)
    text += "  and " + count_of(more, "more reference") + "\n";
  return text + closing_lines(survey.notes, pause, style);
}

}  // namespace pyext
