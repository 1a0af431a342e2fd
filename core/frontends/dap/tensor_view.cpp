#include "frontends/dap/tensor_view.h"

#include <fmt/ranges.h>

#include "inspect/tensor/format.h"
#include "inspect/tensor/png.h"
#include "inspect/tensor/statistics.h"
#include "platform/memory/omitted_reads.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

std::string in_base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i)
      bits = (bits << 8) | (i < group.size() ? static_cast<uint8_t>(group[i]) : 0U);
    for (size_t i = 0; i < 4; ++i)
      text += i <= group.size() ? kDigits[(bits >> (18 - (6 * i))) & 63] : '=';
  }
  return text;
}

// Of a batch or the like, the first picture is drawn.
void add_picture(Memory& memory, tensor::View view, Json& body, std::vector<std::string>& notes) {
  std::vector<int64_t> index;
  for (; !tensor::has_picture_shape(view); index.push_back(0)) view = tensor::slice(view, "0");
  const tensor::Png png = tensor::draw_png(memory, view);
  body["png"] = in_base64(png.content);
  if (!index.empty())
    notes.push_back(fmt::format("The picture shows only {}.", tensor::index_text(index)));
  notes.push_back(fmt::format("{}{}.", png.is_shrunk ? "Each pixel is a mean: " : "", png.legend));
}

void add_statistics(Memory& memory, const tensor::View& view, Json& body,
                    std::vector<std::string>& notes) {
  const tensor::Statistics statistics = tensor::measure(memory, view);
  const tensor::Figures figures = tensor::figures_of(statistics, view);
  for (const auto& list : {figures.counts, figures.measures}) {
    for (const auto& [name, text] : list)
      body["statistics"].push_back({{"name", name}, {"text", text}});
  }
  if (!figures.subject.empty())
    notes.push_back(fmt::format("The statistics are of the {}.", figures.subject));
  const tensor::Histogram histogram = tensor::histogram_of(statistics, view.dtype);
  for (const auto& [low, high, count] : histogram.bins)
    body["histogram"].push_back({{"low", low}, {"high", high}, {"count", count}});
  if (histogram.sample_size > 0) {
    notes.push_back(fmt::format("The histogram is of a random sample of {}.",
                                with_commas(histogram.sample_size)));
  }
}

}  // namespace

Json tensor_view_body(Memory& memory, const std::string& name, const tensor::View& view) {
  Json body{{"name", printable(name)},
            {"heading", printable(tensor::heading(view))},
            {"statistics", Json::array()},
            {"histogram", Json::array()}};
  std::vector<std::string> notes;
  if (!view.has_values()) {
    notes.push_back(fmt::format("There are no values, as {}.", view.why_no_values));
  } else if (!tensor::has_numbers(view)) {
    notes.emplace_back("Its elements are not numbers.");
  } else if (view.count() == 0) {
    notes.emplace_back("It has no elements.");
  } else {
    const OmittedReads omitted;
    add_picture(memory, view, body, notes);
    add_statistics(memory, view, body, notes);
    if (const std::string note = omitted.note(); !note.empty()) notes.emplace_back(trim(note));
  }
  body["note"] = printable(fmt::format("{}", fmt::join(notes, " ")));
  return body;
}

}  // namespace pyext::dap
