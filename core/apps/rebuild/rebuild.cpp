#include "apps/rebuild/rebuild.h"

#include <algorithm>

#include "apps/rebuild/build.h"
#include "apps/rebuild/copies.h"
#include "apps/rebuild/jobs.h"
#include "apps/rebuild/record.h"
#include "inspect/diagnose/source_kinds.h"
#include "inspect/symbols/binary.h"
#include "packs/cuda/fat_binary.h"
#include "support/interrupt.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;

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

// The files that a job's output takes the place of, without any copies.
std::vector<std::string> places_of(const Job& job) {
  if (!job.is_recorded) return {fs::canonical(job.original)};
  return {job.existing.begin(), job.existing.end()};
}

// One call of `pyext debuginfo` that may change something.
class Rebuild {
 public:
  Rebuild(const Request& request, const Print& print)
      : request_(request), print_(print), build_(request.build), store_(open_store()) {}
  // Leaves no folder behind if nothing came of it.
  ~Rebuild() {
    std::error_code ignored;
    if (has_lock() && !fs::exists(store_.folder() / "record.json", ignored))
      fs::remove_all(store_.folder(), ignored);
  }
  Rebuild(const Rebuild&) = delete;
  Rebuild& operator=(const Rebuild&) = delete;

  const Store& store() const { return store_; }

  const std::vector<BuildStep>& steps() {
    if (!steps_) steps_ = build_.steps(store_.folder(), request_.python);
    return *steps_;
  }

  // Makes `sources` the files that have debug info.
  void apply(const Sources& sources, const Sources& asked) {
    const CopyFinder copies(build_.folder(), sources, request_.python);
    const std::vector<Job> jobs =
        sources.empty() ? std::vector<Job>() : plan_jobs(steps(), sources, store_.work());
    run_jobs(jobs, asked, request_.dry_run, print_);
    if (request_.dry_run) return;

    for (const Job* job : products_with_lines(jobs, sources)) replace(*job, jobs, copies);
    for (const Replacement& each : store_.replacements()) {
      if (!is_changed(each.path)) lines_.push_back(fmt::format("Restored {}.", each.path));
    }
    if (!sources.empty() && request_.python.empty() && !build_.is_setup_py()) {
      lines_.emplace_back(
          "Copies were looked for in the project and in python3's packages; --python names another "
          "Python.");
    }
    check_interrupt_now();
    store_.commit(changes_);
    for (const std::string& line : lines_) print_(line);
  }

 private:
  // Even a dry run of a setup.py writes to the store, and so must have it to itself.
  bool has_lock() const { return !request_.dry_run || build_.is_setup_py(); }

  Store open_store() {
    if (build_.is_setup_py()) build_.make_folder();
    return {build_.folder(), has_lock()};
  }

  bool is_changed(const std::string& path) const {
    return std::ranges::count(changes_, path, &Store::Change::path) > 0;
  }

  void replace(const Job& job, const std::vector<Job>& jobs, const CopyFinder& copies) {
    const std::vector<std::string> places = places_of(job);
    for (const std::string& place : places) {
      changes_.push_back({place, job.output, job.holds});
      lines_.push_back(fmt::format("{} now has lines.", place));
    }
    const std::string& product = places.front();
    for (const std::string& copy : copies.of(product)) {
      const bool is_for_wheels =
          job.is_recorded && builds::is_below(copy, build_.folder().native());
      const auto makes_it = [&](const Job& other) {
        return other.original == copy || std::ranges::count(other.existing, fs::path(copy)) > 0;
      };
      if (is_changed(copy) || is_for_wheels || std::ranges::any_of(jobs, makes_it)) continue;
      if (can_replace(copy) &&
          (store_.original_of(copy) != copy || same_bytes(copy, store_.original_of(product)))) {
        changes_.push_back({copy, job.output, job.holds});
        lines_.push_back(fmt::format("So has its copy {}.", copy));
      } else {
        lines_.push_back(
            fmt::format("Python may load {} instead, which is no exact copy and was left alone. "
                        "Install again, or: cp {} {}",
                        copy, shell::quoted(product), shell::quoted(copy)));
      }
    }
  }

  const Request& request_;
  const Print& print_;
  Build build_;
  Store store_;
  std::optional<std::vector<BuildStep>> steps_;
  std::vector<Store::Change> changes_;
  std::vector<std::string> lines_;
};

}  // namespace

void add_debug_info(const Request& request, const Print& print) {
  Rebuild rebuild(request, print);
  Sources asked;
  for (const std::string& file : request.files) {
    for (const BuildStep* step : steps_compiling(rebuild.steps(), file)) {
      const fs::path source = diagnose::translation_of(file) ? fs::canonical(file) : step->source;
      asked[source] = request.line_info ? Mode::kLineInfo : Mode::kFull;
    }
  }
  Sources sources = asked;
  sources.merge(rebuild.store().sources());
  rebuild.apply(sources, asked);
}

void undo_debug_info(const Request& request, const Print& print) {
  Rebuild rebuild(request, print);
  const Store& store = rebuild.store();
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
  rebuild.apply(sources, {});
}

void list_debug_info(const Request& request, const Print& print) {
  const Store store(Build(request.build).folder(), false);
  if (store.replacements().empty())
    print("No file has debug info from pyext. An ordinary link of a library takes it away.");
  for (const Replacement& each : store.replacements()) {
    print(each.path);
    for (const auto& [source, mode] : each.holds)
      print(fmt::format("  {} ({})", source, flags_of(source, mode)));
  }
}

}  // namespace pyext::rebuild
