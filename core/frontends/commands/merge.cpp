#include "frontends/commands/merge.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <unordered_set>

#include "inspect/report/job_summary.h"
#include "inspect/report/report_reader.h"
#include "inspect/report/stack_json.h"
#include "inspect/snapshot/snapshot_file.h"
#include "support/encodings.h"
#include "support/error.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/unpack.h"

namespace pyext {
namespace {

// Enough for 100,000 ranks with 32 workers each.
constexpr size_t kMostProcesses = 4'000'000;
constexpr size_t kJudgedBytes = 4096;

// Judges a file in which no report was found by its first bytes.
std::string why_no_report(std::string_view start) {
  if (trim(start).empty()) return "it is empty";
  if (start.starts_with(ELFMAG))
    return "it is a core or a program. For a core, `pyext core FILE --json` makes a report";
  if (contains(start, std::string_view("\0", 1))) {
    return fmt::format("it is binary data, or packed in another way than with {}. Unpack it first",
                       kKnownPackings);
  }
  if (contains(start, " distinct stack") ||
      (contains(start, "Thread ") && contains(start, "\n#0 ")))
    return "it has stacks as text. Make the report again with --json";
  if (contains(start, "'processes': ["))
    return "Python printed it, with single quotes. Save it with json.dump()";
  if (contains(start, "\"processes\"")) {
    return "the text around its \"processes\" is not JSON. If its lines are numbered or quoted, "
           "remove that";
  }
  return "it has no JSON report";
}

class Merger {
 public:
  Merger(const MergeOptions& options, const MergeOutput& output)
      : options_(options),
        output_(output),
        reader_({.on_process = std::bind_front(&Merger::add, this),
                 .on_unreadable = std::bind_front(&Merger::add_unreadable, this),
                 .on_damage = std::bind_front(&Merger::skip_report, this),
                 .on_report = [this] { explained_ = true; }},
                options.json),
        summary_(options.hang_seconds),
        job_findings_(options.hang_seconds) {}

  void read(const std::string& path) {
    const std::string name = path == "-" ? "the input" : path;
    const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                      : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (!file) {
      output_.warn(fmt::format("skipped {}: {}", path, errno_text(errno)));
      return;
    }
    if (std::error_code ignored; path != "-" && std::filesystem::is_directory(path, ignored)) {
      output_.warn(fmt::format("skipped {0}: Is a directory. Give its files, as in {0}/*.", path));
      return;
    }
    bool has_files = false;
    const auto give_up = [&](std::string_view why) {
      reader_.finish();
      output_.warn(fmt::format("skipped {}{}: {}.", has_files ? "the rest of " : "", name, why));
    };
    try {
      unpack(blocks_of(file.get()), [&](const UnpackedFile& content) {
        has_files = true;
        origin_ = content.name.empty() ? name : fmt::format("{} in {}", content.name, name);
        ReadBlock read = content.read;
        if (!snapshot::is_private_member(read)) read_text(as_utf8(read));
        return true;
      });
      if (!has_files) give_up("it is an archive with no file in it");
    } catch (const UnpackError& error) {
      give_up(fmt::format("its packing is cut short or damaged ({}){}", error.what(),
                          has_files ? ", so what was read of it may be wrong" : ""));
    } catch (const Error& error) {
      if (writing_) throw;
      give_up(error.what());
    }
  }

  void finish() {
    if (seen_.empty() && unreadable_.empty())
      throw Error(
          "there is no process in these reports. Make them with `pyext dump --all --json`.");
    if (left_out_ > 0)
      output_.warn(
          fmt::format("{} more processes were left out, beyond the first {}. Merge them apart.",
                      with_commas(left_out_), with_commas(kMostProcesses)));
    if (!options_.json) {
      output_.write(summary_.text({output_.style, options_.full, true, options_.folding}));
      return;
    }
    output_.write(fmt::format("{}],\"unreadable\":[{}],\"findings\":{}}}\n",
                              seen_.empty() ? kReportStart : "", unreadable_json_,
                              job_findings_.text()));
  }

 private:
  void read_text(const ReadBlock& text) {
    explained_ = false;
    std::string start;
    for (std::string_view block = text(); !block.empty(); block = text()) {
      check_interrupt_now();
      start += block.substr(0, kJudgedBytes - start.size());
      reader_.add(block);
    }
    reader_.finish();
    if (!explained_) output_.warn(fmt::format("skipped {}, as {}.", origin_, why_no_report(start)));
  }

  void add(ProcessStacks process, const ReportEntry& entry) {
    // Several tasks on a host may have dumped the same process, or a file may be given twice.
    if (seen_.contains(entry.digest)) return;
    if (seen_.size() >= kMostProcesses && !process.crash) {
      ++left_out_;
      return;
    }
    seen_.insert(entry.digest);
    if (!options_.json) {
      summary_.add(std::move(process));
      return;
    }
    job_findings_.add(process);
    writing_ = true;
    output_.write(std::string(seen_.size() == 1 ? kReportStart : ",") + entry.json);
    writing_ = false;
  }

  void add_unreadable(UnreadableProcess process, const ReportEntry& entry) {
    if (!unreadable_.insert(entry.digest).second) return;
    if (!options_.json) {
      summary_.add_unreadable(std::move(process));
      return;
    }
    unreadable_json_ += (unreadable_json_.empty() ? "" : ",") + entry.json;
  }

  void skip_report(std::string_view why) {
    explained_ = true;
    output_.warn(fmt::format("skipped a report in {}, as {}.", origin_, why));
  }

  const MergeOptions& options_;
  const MergeOutput& output_;
  ReportReader reader_;
  JobSummary summary_;
  std::string origin_;
  std::unordered_set<uint64_t> seen_;
  std::unordered_set<uint64_t> unreadable_;
  std::string unreadable_json_;
  JobFindingsJson job_findings_;
  size_t left_out_ = 0;
  bool explained_ = false;  // the file that is being read has given a report or a warning
  bool writing_ = false;    // so that a failure of the output is not blamed on an input
};

}  // namespace

void merge_reports(const MergeOptions& options, const MergeOutput& output) {
  Merger merger(options, output);
  for (const std::string& path : options.files) merger.read(path);
  merger.finish();
}

}  // namespace pyext
