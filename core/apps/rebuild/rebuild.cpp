#include "apps/rebuild/rebuild.h"

#include <algorithm>

#include "apps/rebuild/copies.h"
#include "apps/rebuild/record.h"
#include "inspect/symbols/binary.h"
#include "packs/cuda/fat_binary.h"
#include "support/interrupt.h"
#include "support/new_file.h"
#include "support/shell.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;

fs::path build_folder(const Request& request) {
  std::error_code failure;
  fs::path folder = fs::canonical(request.build, failure);
  if (failure) throw Error("there is no build folder {}. Give it with -p.", request.build);
  return folder;
}

std::string_view flags_of(const std::string& source, Mode mode) {
  if (!source.ends_with(".cu")) return "-g -O0";
  return mode == Mode::kFull ? "-g -G" : "-g -lineinfo";
}

// What an earlier run compiled serves again, unless the build has compiled the file since.
bool is_up_to_date(const Job& job, const std::string& script) {
  return !job.source.empty() && read_file(script) == job.command &&
         modified(job.output) > std::max(modified(job.source), modified(job.original));
}

// The build's other objects would still have the old types.
void check_headers(const Job& job) {
  for (const shell::Command& rule :
       shell::parse(read_file(job.output.string() + ".d").value_or(""))) {
    for (const shell::Word& word : rule) {
      const fs::path input = (job.folder / word.value).lexically_normal();
      if (input == job.output || file_id(input) == file_id(job.source) ||
          modified(input) <= modified(job.original))
        continue;
      throw Error(
          "{} has changed since the last build, and other files may use it too. Build first.",
          input.string());
    }
  }
}

void run_job(const Job& job, const std::string& script, const Print& print) {
  std::error_code ignored;
  fs::create_directories(job.output.parent_path(), ignored);
  fs::remove(job.output, ignored);
  // In a file, as one argument is limited to 128 KB.
  const std::string running = script + ".running";
  replace_file(running, job.command);
  fs::remove(script, ignored);
  const ProgramResult result = run_program({"/bin/sh", running}, std::chrono::hours(24));
  if (!result.succeeded) {
    for (const std::string_view line : split(trim(result.output), '\n')) print(line);
    throw Error("this failed, and the build is as it was: {}", shortened(job.command, 2000));
  }
  if (!job.source.empty() && file_id(job.original)) check_headers(job);
  fs::rename(running, script, ignored);
}

bool has_lines(const std::string& product, const std::string& source) {
  Binary binary((ElfFile(File::open(product))));
  const std::string name(base_name(source));
  bool found = binary.debug_info() && !binary.debug_info()->files_named(name).empty();
  if (!found && source.ends_with(".cu")) {
    cuda::for_each_image(binary.elf(), [&](const cuda::Image& image) {
      found = found || contains(image.file_names, name);
    });
  }
  return found;
}

// A product may link an archive and use nothing of the file, and then stays as it is.
std::vector<const Job*> products_with_lines(const std::vector<Job>& jobs, const Sources& sources) {
  std::vector<const Job*> products;
  Sources missing = sources;
  for (const Job& job : jobs) {
    if (!job.is_product) continue;
    bool any = false;
    for (const auto& [source, mode] : job.holds) {
      if (!has_lines(job.output, source)) continue;
      any = true;
      missing.erase(source);
    }
    if (any) products.push_back(&job);
  }
  if (!missing.empty()) {
    throw Error(
        "what was linked has no lines of {}, so the build is left as it was. The linker drops a "
        "file whose code nothing uses.",
        missing.begin()->first);
  }
  return products;
}

void run_jobs(const std::vector<Job>& jobs, const Sources& asked, const Request& request,
              const Print& print) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    const std::string script = job.output.string() + ".sh";
    const std::string count = fmt::format("[{}/{}]", i + 1, jobs.size());
    if (!asked.contains(job.source) && is_up_to_date(job, script)) {
      print(fmt::format("{} Keeping the object of {}", count, job.source.string()));
      continue;
    }
    print(job.source.empty() ? fmt::format("{} Linking {}", count, job.original.string())
                             : fmt::format("{} Compiling {} with {}", count, job.source.string(),
                                           flags_of(job.source, job.holds.begin()->second)));
    if (request.dry_run) print("  " + job.command);
    if (!request.dry_run) run_job(job, script, print);
  }
}

void apply(Store& store, const Sources& sources, const Sources& asked, const Request& request,
           const Print& print) {
  const fs::path build = build_folder(request);
  const CopyFinder copies(build, sources, request.python);
  const std::vector<Job> jobs =
      sources.empty() ? std::vector<Job>() : plan_jobs(read_steps(build), sources, store.work());
  run_jobs(jobs, asked, request, print);
  if (request.dry_run) return;

  std::vector<Store::Change> changes;
  std::vector<std::string> lines;

  for (const Job* job : products_with_lines(jobs, sources)) {
    const std::string product = fs::canonical(job->original);
    changes.push_back({product, job->output, job->holds});
    lines.push_back(fmt::format("{} now has lines.", product));
    for (const std::string& copy : copies.of(product)) {
      if (std::ranges::any_of(jobs, [&](const Job& other) { return other.original == copy; }))
        continue;
      if (can_replace(copy) &&
          (store.original_of(copy) != copy || same_bytes(copy, store.original_of(product)))) {
        changes.push_back({copy, job->output, job->holds});
        lines.push_back(fmt::format("So has its copy {}.", copy));
      } else {
        lines.push_back(
            fmt::format("Python may load {} instead, which is no exact copy and was left alone. "
                        "Install again, or: cp {} {}",
                        copy, shell::quoted(product), shell::quoted(copy)));
      }
    }
  }
  for (const Replacement& each : store.replacements()) {
    if (std::ranges::count(changes, each.path, &Store::Change::path) == 0)
      lines.push_back(fmt::format("Restored {}.", each.path));
  }
  if (!sources.empty() && request.python.empty()) {
    lines.emplace_back(
        "Copies were looked for in the project and in python3's packages; --python names another "
        "Python.");
  }
  check_interrupt_now();
  store.commit(changes);
  for (const std::string& line : lines) print(line);
}

// Leaves no folder behind if nothing came of it.
void apply_or_clean_up(Store& store, const Sources& sources, const Sources& asked,
                       const Request& request, const Print& print) {
  try {
    apply(store, sources, asked, request, print);
  } catch (const std::exception&) {
    std::error_code ignored;
    const fs::path folder = store.work().parent_path();
    if (!request.dry_run && !fs::exists(folder / "record.json", ignored))
      fs::remove_all(folder, ignored);
    throw;
  }
}

}  // namespace

void add_debug_info(const Request& request, const Print& print) {
  const fs::path build = build_folder(request);
  Store store(build, !request.dry_run);
  const std::vector<BuildStep> steps = read_steps(build);
  Sources asked;
  for (const std::string& file : request.files) {
    for (const BuildStep* step : steps_compiling(steps, file))
      asked[step->source] = request.line_info ? Mode::kLineInfo : Mode::kFull;
  }
  Sources sources = asked;
  sources.merge(store.sources());
  apply_or_clean_up(store, sources, asked, request, print);
}

void undo_debug_info(const Request& request, const Print& print) {
  Store store(build_folder(request), !request.dry_run);
  Sources sources = request.files.empty() ? Sources() : store.sources();
  for (const std::string& file : request.files) {
    const auto named = [&](const auto& each) {
      return path_ends_with(each.first, file) ||
             (file_id(file) && file_id(file) == file_id(each.first));
    };
    if (std::erase_if(sources, named) == 0)
      throw Error("pyext has not rebuilt {}. See --list.", file);
  }
  if (store.replacements().empty()) print("There is nothing to undo.");
  for (const Replacement& each : store.replacements()) {
    if (request.dry_run && sources.empty()) print(fmt::format("Would restore {}.", each.path));
  }
  apply_or_clean_up(store, sources, {}, request, print);
}

void list_debug_info(const Request& request, const Print& print) {
  const Store store(build_folder(request), false);
  if (store.replacements().empty())
    print("No file has debug info from pyext. An ordinary link of a library takes it away.");
  for (const Replacement& each : store.replacements()) {
    print(each.path);
    for (const auto& [source, mode] : each.holds)
      print(fmt::format("  {} ({})", source, flags_of(source, mode)));
  }
}

}  // namespace pyext::rebuild
