#include "apps/rebuild/jobs.h"

#include <algorithm>

#include "support/error.h"
#include "support/new_file.h"
#include "support/shell.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;

std::string script_of(const Job& job) {
  return job.output.string() + ".sh";
}

// When the newest of the headers that a job has read was changed, and which that is.
std::pair<int64_t, fs::path> newest_header(const Job& job) {
  std::pair<int64_t, fs::path> newest;
  for (const shell::Command& rule :
       shell::parse(read_file(job.output.string() + ".d").value_or(""))) {
    for (const shell::Word& word : rule) {
      const fs::path input = (job.folder / word.value).lexically_normal();
      if (input != job.output && input != job.source_with_lines &&
          file_id(input) != file_id(job.source))
        newest = std::max(newest, {modified(input), input});
    }
  }
  return newest;
}

// What an earlier run compiled serves again, unless the build has compiled the file since.
bool is_up_to_date(const Job& job) {
  return !job.source.empty() && read_file(script_of(job)) == job.command &&
         modified(job.output) >
             std::max({modified(job.source), modified(job.original), newest_header(job).first});
}

// The build's other objects would still have the old types.
void check_headers(const Job& job) {
  const auto [changed, header] = newest_header(job);
  if (changed > modified(job.original)) {
    throw Error("{} has changed since the last build, and other files may use it too. Build first.",
                header.string());
  }
}

void clear_output(const Job& job) {
  std::error_code ignored;
  fs::create_directories(job.output.parent_path(), ignored);
  fs::remove(job.output, ignored);
  fs::remove(script_of(job), ignored);
}

// Takes the object of the user's own build, unless that is older than its source or these headers.
bool borrow_object(const Job& job, int64_t headers_changed, bool dry_run) {
  if (job.source.empty() || !job.holds.empty() || job.existing.empty() ||
      modified(job.existing[0]) < std::max(modified(job.source), headers_changed))
    return false;
  if (dry_run) return true;
  clear_output(job);
  std::error_code failure;
  fs::create_symlink(job.existing[0], job.output, failure);
  return !failure;
}

void run_job(const Job& job, const Print& print) {
  clear_output(job);
  if (!job.source_with_lines.empty())
    replace_file(job.source_with_lines,
                 text_with_lines(job.source, job.holds.begin()->first).value_or(""));
  // In a file, as one argument is limited to 128 KB.
  const std::string running = script_of(job) + ".running";
  replace_file(running, job.command);
  const ProgramResult result = run_program({"/bin/sh", running}, std::chrono::hours(24));
  if (!result.succeeded) {
    for (const std::string_view line : split(trim(result.output), '\n')) print(line);
    throw Error("this failed, and the build is as it was: {}", shortened(job.command, 2000));
  }
  if (!job.source.empty() && file_id(job.original)) check_headers(job);
  std::error_code ignored;
  fs::rename(running, script_of(job), ignored);
}

std::string action_of(const Job& job) {
  if (job.source.empty()) {
    const fs::path recorded = job.existing.empty() ? job.original.filename() : job.existing[0];
    return fmt::format("Linking {}", (job.is_recorded ? recorded : job.original).string());
  }
  const std::string source = job.source;
  if (job.holds.empty()) return fmt::format("Compiling {} with its usual flags", source);
  const auto& [asked, mode] = *job.holds.begin();
  return fmt::format(
      "Compiling {} with {}{}", source, flags_of(source, mode),
      job.source_with_lines.empty() ? "" : fmt::format(" and the lines of {}", base_name(asked)));
}

}  // namespace

std::string_view flags_of(const std::string& source, Mode mode) {
  if (!source.ends_with(".cu")) return "-g -O0";
  return mode == Mode::kFull ? "-g -G" : "-g -lineinfo";
}

void run_jobs(const std::vector<Job>& jobs, const Sources& asked, bool dry_run,
              const Print& print) {
  int64_t headers_changed = 0;
  size_t number = 0;
  size_t borrowed = 0;
  for (const Job& job : jobs) {
    const std::string count = fmt::format("[{}/{}]", ++number, jobs.size());
    const bool is_asked = std::ranges::any_of(
        job.holds, [&](const auto& each) { return asked.contains(each.first); });
    if (borrow_object(job, headers_changed, dry_run)) {
      ++borrowed;
      continue;
    }
    if (job.source.empty() && borrowed > 0)
      print(fmt::format("Keeping {} of the last build",
                        count_of(std::exchange(borrowed, 0), "object")));
    if (!is_asked && is_up_to_date(job)) {
      print(fmt::format("{} Keeping the object of {}", count, job.source.string()));
    } else {
      print(fmt::format("{} {}", count, action_of(job)));
      if (dry_run) print("  " + job.command);
      if (!dry_run) run_job(job, print);
    }
    if (!job.holds.empty()) headers_changed = std::max(headers_changed, newest_header(job).first);
  }
}

}  // namespace pyext::rebuild
