// The libFuzzer targets. PYEXT_FUZZ names one. An Error is a parser's right answer to bad input.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <map>
#include <set>

#include "inspect/cpython/line_table.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/report_reader.h"
#include "inspect/report/stack_json.h"
#include "inspect/snapshot/saved_target.h"
#include "inspect/snapshot/snapshot_file.h"
#include "inspect/symbols/line_table.h"
#include "inspect/symbols/loaded_image.h"
#include "inspect/target/core_file.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/statistics.h"
#include "inspect/values/program.h"
#include "packs/cuda/fat_binary.h"
#include "packs/pack.h"
#include "platform/runtime/names.h"
#include "support/encodings.h"
#include "support/environment.h"
#include "support/text.h"
#include "support/unpack.h"

namespace pyext {
namespace {

BinaryCache& binaries() {
  static BinaryCache cache;
  return cache;
}

void report_on(Target& target) {
  const ProcessStacks stacks = diagnose::examine(target, binaries(), Detail::kNames, kListedLength);
  stacks_as_text(stacks, {});
  stacks_as_json({&stacks, 1});
}

// A real core, whose memory the input overwrites at the words that a clean run reads. Random bytes
// would never look like an object.
class PatchedCore final : public CoreFile {
 public:
  explicit PatchedCore(const std::function<void(Target&)>& look)
      : CoreFile(environment("PYEXT_FUZZ_CORE"), {}) {
    look(*this);
    for (const Address page : std::exchange(pages_, {})) {
      std::array<uint64_t, kPageSize / 8> content{};
      CoreFile::read(page, std::as_writable_bytes(std::span(content)));
      for (size_t i = 0; i < content.size(); ++i) {
        if (content.at(i) != 0) words_.emplace_back(page + (i * 8), content.at(i));
      }
    }
  }

  void patch(Bytes input) {
    struct Patch {
      uint32_t word;
      uint32_t how;
    };
    patches_.clear();
    for (Cursor cursor(input, "the input"); cursor.remaining() >= sizeof(Patch);) {
      const auto [word, how] = cursor.read<Patch>();
      const auto [address, old] = words_.at(word % words_.size());
      const uint64_t operand = how >> 2;
      // A flipped bit, another word of the process, a link to itself, and an absurd size.
      patches_[address] =
          std::array{old ^ (uint64_t{1} << (operand % 64)),
                     words_.at(operand % words_.size()).second,
                     (address - (operand % 16 * 8)).value(), UINT64_MAX >> (operand % 64)}
              .at(how % 4);
    }
  }

  size_t read(Address address, std::span<std::byte> out) override {
    const size_t count = CoreFile::read(address, out);
    if (words_.empty() && count == kPageSize) pages_.insert(address);
    for (auto at = patches_.lower_bound(address);
         at != patches_.end() && at->first + 8 <= address + count; ++at)
      std::memcpy(&out[static_cast<size_t>(at->first - address)], &at->second, 8);
    return count;
  }

 private:
  static constexpr size_t kPageSize = 4096;

  std::set<Address> pages_;
  std::vector<std::pair<Address, uint64_t>> words_;
  std::map<Address, uint64_t> patches_;
};

void look_at_tensors(Target& target) {
  constexpr uint64_t kMostElements = 1 << 16;  // --stats of an absurd view is slow by request
  Program program(target, binaries());
  Stop& stop = program.stop();
  Values& values = stop.values();
  const ProcessStacks stacks = stop.read_stacks({target.threads().at(0).tid, Detail::kNames});
  for (const Frame& frame : stacks.threads.at(0).frames) {
    if (!frame.python) continue;
    for (const cpython::Variable& variable :
         cpython::read_locals(values.types(), *frame.python).found) {
      try {
        values.repr(variable.value, kSingleLength);
        const auto view = values.view_of(variable.value);
        if (!view || !view->has_values()) continue;
        tensor::summary(values.memory(), tensor::slice(*view, "..."));
        if (view->count() <= kMostElements) tensor::measure(values.memory(), *view);
      } catch (const Error&) {
        continue;
      }
    }
  }
}

void fuzz_core(Bytes input) {
  const Descriptor file(::memfd_create("core", 0));
  if (::write(file.get(), input.data(), input.size()) != std::ssize(input)) std::abort();
  CoreFile core(fmt::format("/proc/self/fd/{}", file.get()), {});
  report_on(core);
}

void fuzz_symbols(Bytes input) {
  Binary binary(ElfFile("input", {input.begin(), input.end()}));
  binary.elf().build_id();
  binary.find("call_back");
  binary.fullest_table().source_files();
  binary.fullest_table().containing("a");
  const std::array<uint64_t, 3> addresses{0x1000, 0x1100, 0x1200};
  for (const Symbol& symbol : binary.functions_at(addresses)) short_name(demangle(symbol.name));
  short_name(text_of(input.last(std::min<size_t>(input.size(), 200))));
}

// The input stands for a library's memory. In a small one, addresses and offsets mostly agree.
void fuzz_loaded_images(Bytes input) {
  class Image final : public MemorySource {
   public:
    explicit Image(Bytes content) : content_(content) {}
    size_t read(Address address, std::span<std::byte> out) override {
      const Bytes rest = content_.subspan(std::min<size_t>(address.value(), content_.size()));
      const size_t count = std::min(rest.size(), out.size());
      std::ranges::copy(rest.first(count), out.begin());
      return count;
    }

   private:
    Bytes content_;
  } image(input);
  uint64_t room = 1 << 20;
  fuzz_symbols(elf_from_memory(image, Address(), "input", room).bytes());
}

void fuzz_line_tables(Bytes input) {
  for (const int minor : {8, 10, 11}) {
    for (const int64_t offset : {0, 40, 1 << 20}) cpython::line_at(minor, input, 1, offset);
  }
}

void fuzz_dwarf_lines(Bytes input) {
  LineTable table({input, input, input}, 0, "/build");
  for (const uint64_t address : {0x1100U, 0x1110U, 0x1000U, UINT32_MAX}) {
    if (const auto line = table.at(address)) table.file_name(line->file);
  }
}

void fuzz_reports(Bytes input) {
  JobSummary summary;
  JobFindingsJson findings;
  ReportReader reader(
      {.on_process =
           [&](ProcessStacks process, const ReportEntry&) {
             process_as_json(process);
             findings.add(process);
             summary.add(std::move(process));
           },
       .on_unreadable = [&](UnreadableProcess process,
                            const ReportEntry&) { summary.add_unreadable(std::move(process)); },
       .on_damage = [](std::string_view) {},
       .on_report = [] {}},
      true);
  std::string_view rest = text_of(input);
  try {
    unpack([&] { return std::exchange(rest, {}); },
           [&](const UnpackedFile& file) {
             const ReadBlock text = as_utf8(file.read);
             for (std::string_view block = text(); !block.empty(); block = text())
               reader.add(block);
             reader.finish();
             return true;
           });
  } catch (const UnpackError&) {
    reader.finish();
  }
  findings.text();
  summary.text({});
  summary.text({.full = true});
}

// A snapshot's three members, with a zero byte between them. No mutation of the file itself would
// get past its checksum.
void fuzz_snapshots(Bytes input) {
  std::string_view rest = text_of(input);
  const auto take_member = [&] {
    const std::string_view member = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(member.size() + 1, rest.size()));
    return std::string(member);
  };
  const snapshot::Snapshot saved =
      snapshot::parse_snapshot({take_member(), take_member(), std::string(rest)});
  for (const snapshot::SavedProcess& process : saved.processes) {
    stacks_as_text(process.report.stacks, {});
    snapshot::SavedTarget target(process);
    report_on(target);
  }
}

template <void (*kLook)(Target&)>
void fuzz_memory(Bytes input) {
  static PatchedCore core(kLook);
  core.patch(input);
  kLook(core);
}

std::function<void(Bytes)> chosen_target() {
  install_packs();
  const std::map<std::string, std::function<void(Bytes)>> targets{
      {"core", fuzz_core},
      {"notes", [](Bytes input) { CoreNotes().add(input); }},
      {"symbols", fuzz_symbols},
      {"loaded_images", fuzz_loaded_images},
      {"line_tables", fuzz_line_tables},
      {"dwarf_lines", fuzz_dwarf_lines},
      {"objects", fuzz_memory<report_on>},
      {"tensors", fuzz_memory<look_at_tensors>},
      {"fat_binaries",
       [](Bytes input) { cuda::for_each_image(input, [](const cuda::Image&) {}, false); }},
      {"snapshots", fuzz_snapshots},
      {"reports", fuzz_reports}};
  return targets.at(environment("PYEXT_FUZZ"));
}

}  // namespace
}  // namespace pyext

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = pyext::chosen_target();
  try {
    kTarget(std::as_bytes(std::span(data, size)));
  } catch (const pyext::Error&) {
    return 0;
  }
  return 0;
}
