#include "packs/torch/distributed/recorder_entry.h"

#include <algorithm>

#include "inspect/cpython/code.h"
#include "inspect/cpython/line_table.h"
#include "inspect/stack/library_path.h"
#include "packs/torch/distributed/recorder.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kLongestRecordedText = 256;
// all_gather has an output for each rank.
constexpr size_t kMostRecordedNumbers = size_t{1} << 20;
constexpr size_t kDeepestTraceback = size_t{1} << 16;

// A title is "nccl:all_reduce", "nccl:send 0->1", "nccl:recv 1<-0" or "gloo:recv 1<-?".
std::string backend_in_title(std::string_view title) {
  if (!contains(title, ":")) return "";
  // torch has several implementations of it, such as "nccl2".
  return title.starts_with("nccl") ? "nccl" : std::string(title.substr(0, title.find(':')));
}

std::optional<int> peer_in_title(std::string_view title) {
  const size_t arrow = std::min(title.find("->"), title.find("<-"));
  if (arrow == std::string_view::npos) return std::nullopt;
  const auto peer = parse_unsigned(title.substr(arrow + 2));
  if (!peer || *peer >= RankList::kLimit) return std::nullopt;
  return static_cast<int>(*peer);
}

}  // namespace

EntryReader::EntryReader(Memory& memory, const torch::Layout& layout, const cpython::Python* python)
    : memory_(memory), layout_(layout.distributed.value()), dtypes_(layout.dtypes) {
  if (python) {
    python_.emplace(cpython::Python{memory, python->layout, python->runtime, python->string_hash,
                                    python->static_type_names});
  }
}

std::string EntryReader::text_at(Address string) {
  return memory_.read_string(string, kLongestRecordedText);
}

RecordedEntry EntryReader::read(Remote<c10d::Entry> entry) {
  const auto& fields = layout_.entry;
  const auto get = [&](auto field) { return memory_.read(entry, field); };
  const std::string title = text_at(get(fields.title));
  const Remote<c10d::Label> label = fields.group.in(entry);
  RecordedEntry found{.group = text_at(memory_.read(label, layout_.label.name)),
                      .description = text_at(memory_.read(label, layout_.label.description)),
                      .backend = backend_in_title(title)};

  Operation& operation = found.operation;
  operation.name = canonical_name(title);
  if (operation.name == "send" || operation.name == "recv") {
    operation.kind = operation.name == "send" ? Operation::Kind::kSend : Operation::Kind::kReceive;
    operation.peer = peer_in_title(title);
  } else {
    operation.sequence = get(fields.sequence);
  }
  const std::vector<int64_t> all_sizes = numbers_in(get(fields.sizes), sizeof(int64_t));
  std::span sizes(all_sizes);
  operation.inputs = operands(get(fields.input_ranks), get(fields.input_dtypes), sizes);
  operation.outputs = operands(get(fields.output_ranks), get(fields.output_dtypes), sizes);
  if (!sizes.empty()) throw ReadError(entry, "an entry with too many sizes");
  operation.issued = static_cast<double>(get(fields.created)) / 1e9;
  try {
    operation.place = own_place(get(fields.traceback));
  } catch (const ReadError& error) {
    log::failure("read the traceback of a collective", error);
  }
  return found;
}

std::vector<int64_t> EntryReader::numbers_in(const SmallVector& vector, uint64_t item_size) {
  if (vector.size > vector.capacity || vector.size > kMostRecordedNumbers)
    throw ReadError(vector.begin, "a damaged vector");
  if (item_size == sizeof(int64_t)) return memory_.read_array<int64_t>(vector.begin, vector.size);
  const auto narrow = memory_.read_array<int32_t>(vector.begin, vector.size);
  return {narrow.begin(), narrow.end()};
}

// Takes their sizes from the front of `sizes`.
std::vector<Operand> EntryReader::operands(const SmallVector& ranks,
                                           const libstdcxx::StdVector& dtypes,
                                           std::span<const int64_t>& sizes) {
  const auto types =
      memory_.read_array<uint8_t>(dtypes.begin, dtypes.size(1, kMostRecordedNumbers));
  if (types.size() != ranks.size) throw ReadError(dtypes.begin, "an entry with too few types");
  std::vector<Operand> found;
  for (const int64_t rank : numbers_in(ranks, layout_.entry.rank_size)) {
    const auto count = static_cast<size_t>(rank);
    if (count > sizes.size()) throw ReadError(ranks.begin, "an entry with too few sizes");
    const auto own = sizes.first(count);
    const auto name = dtypes_.find(types[found.size()]);
    found.push_back({{own.begin(), own.end()}, name == dtypes_.end() ? "" : name->second});
    sizes = sizes.subspan(count);
  }
  return found;
}

SourcePlace EntryReader::own_place(Remote<c10d::Traceback> traceback) {
  if (!python_ || !traceback) return {};
  const auto& fields = layout_.traceback;
  const libstdcxx::StdVector recorded = memory_.read(traceback, fields.frames);
  std::vector<Frame> frames(
      recorded.size(std::max<uint64_t>(fields.frame_size, 1), kDeepestTraceback));
  Remote<c10d::PythonFrame> at(recorded.begin);
  for (Frame& frame : frames) {
    frame.site =
        site_at(cpython::Object(memory_.read(at, fields.code)), memory_.read(at, fields.offset));
    at = Remote<c10d::PythonFrame>(at + fields.frame_size);
  }
  const Frame* own = innermost_own_frame(frames);
  return own ? SourcePlace{own->site->function, own->site->file, own->site->line} : SourcePlace{};
}

std::shared_ptr<const Site> EntryReader::site_at(cpython::Object code, int offset) {
  std::shared_ptr<const Site>& site = sites_[{code, offset}];
  if (site) return site;
  const cpython::Python& python = python_.value();
  if (!codes_.contains(code)) codes_.emplace(code, cpython::read_code_object(python, code));
  const cpython::Code& decoded = codes_.at(code);
  site = std::make_shared<const Site>(
      Site{.kind = FrameKind::kPython,
           .function = decoded.function,
           .file = decoded.file,
           .line = cpython::line_at(python.layout.minor, bytes_of(decoded.line_table),
                                    decoded.first_line, offset)});
  return site;
}

}  // namespace pyext::torch::distributed
