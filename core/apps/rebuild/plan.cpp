#include "apps/rebuild/plan.h"

#include <algorithm>
#include <array>
#include <set>

#include "apps/rebuild/nvcc_flags.h"
#include "inspect/diagnose/source_kinds.h"
#include "support/error.h"
#include "support/file.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;
using shell::Command;
using shell::Word;
using Names = std::initializer_list<std::string_view>;

bool is_any(std::string_view word, Names names) {
  return std::ranges::count(names, word) > 0;
}

bool starts_any(std::string_view word, Names prefixes) {
  return starts_with_any(word, std::span(prefixes));
}

Command with_response_files(const Command& command, const BuildStep& step, int depth = 0) {
  Command whole;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i].value;
    const bool named_next = is_any(word, {"--options-file", "-optf"}) && i + 1 < command.size();
    const std::string name =
        named_next ? command[i + 1].value : word.substr(word.starts_with('@') ? 1 : word.size());
    const auto text = name.empty() || depth > 8 ? std::nullopt : read_file(step.resolve(name));
    if (!text) {
      whole.push_back(command[i]);
      continue;
    }
    i += named_next ? 1 : 0;
    for (const Command& line : shell::parse(*text)) {
      for (const Word& each : with_response_files(line, step, depth + 1))
        whole.push_back(Word::of(each.value));
    }
  }
  return whole;
}

// Those that optimise, strip, or write beside the build's own files.
bool is_unwanted(std::string_view flag, bool compiling) {
  if (compiling) {
    return starts_any(flag,
                      {"-O", "-flto", "-Werror", "-gsplit-dwarf", "-ffile-prefix-map",
                       "-fdebug-prefix-map", "-gline-tables", "-save-temps", "--optimize="}) ||
           is_any(flag, {"-MD", "-MMD", "-MP", "-g", "-g0", "-g1", "-G", "-lineinfo",
                         "--generate-line-info", "--device-debug", "-fno-fat-lto-objects",
                         "--generate-dependencies-with-compile", "-Winvalid-pch"});
  }
  return is_any(flag, {"-s", "-S", "--strip-all", "--strip-debug"}) ||
         starts_any(flag, {"--dependency-file=", "-Map="});
}

Command without_unwanted(const Command& command, bool compiling) {
  Command kept;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i].value;
    const std::string_view next =
        i + 1 < command.size() ? std::string_view(command[i + 1].value) : "";
    const bool passes_on = is_any(word, {"-Xcompiler", "--compiler-options", "-Xlinker"});
    if (is_any(word, {"-MF", "-MT", "-MQ", "--dependency-output"}) ||
        (passes_on && !contains(next, ",") && is_unwanted(next, compiling)) ||
        (compiling && word == "-Werror" && !next.starts_with('-'))) {
      ++i;
    } else if (word.starts_with("-Wl,")) {
      std::string rest = "-Wl";
      for (const std::string_view flag : split(std::string_view(word).substr(4), ',')) {
        if (!is_unwanted(flag, false)) rest.append(",").append(flag);
      }
      if (rest != "-Wl") kept.push_back(rest == word ? command[i] : Word::of(rest));
    } else if (!is_unwanted(word, compiling)) {
      kept.push_back(command[i]);
    }
  }
  return kept;
}

Command ready_for_debug_flags(const Command& command, bool compiling) {
  const bool has_device_code = compiling && runs_nvcc(command);
  return without_unwanted(has_device_code ? without_device_optimisation(command) : command,
                          compiling);
}

void add_debug_flags(Command& command, Mode mode) {
  std::string_view flags = "-g -O0 -fno-lto -w";
  if (runs_nvcc(command))
    flags = mode == Mode::kFull ? "-g -G -O0 -Xcompiler -O0,-g,-fno-lto"
                                : "-g -lineinfo -O0 -Xcompiler -O0,-g,-fno-lto";
  for (const std::string_view flag : split(flags, ' ')) command.push_back(Word::of(flag));
}

void list_headers(Command& command, const fs::path& output) {
  // GCC heeds -MMD wherever it stands, and would leave out the headers of installed packages.
  std::erase_if(command, [](const Word& word) { return word.value == "-MMD"; });
  command.insert(command.end(),
                 {Word::of("-MD"), Word::of("-MF"), Word::of(output.string() + ".d")});
}

// The copy lies in another folder, so the compiler must be told of the headers beside the original.
void compile_copy(Command& command, const BuildStep& here, const Job& job) {
  for (Word& word : command) {
    if (here.resolve(word.value) == job.source) word = Word::of(job.source_with_lines.native());
  }
  command.insert(command.end(), {Word::of("-iquote"), Word::of(job.source.parent_path().native())});
}

// Strip and copy steps name the output too, but do not make it.
bool makes_output(const Command& command, const BuildStep& here, const fs::path& output) {
  const std::string_view tool = base_name(command[0].value);
  if (contains(tool, "strip") || contains(tool, "objcopy")) return false;
  const bool archiver = output.extension() == ".a" &&
                        (tool == "ar" || contains(tool, "-ar") || contains(tool, "ranlib"));
  for (size_t i = 1; i < command.size(); ++i) {
    if ((archiver || command[i - 1].value == "-o") && here.resolve(command[i].value) == output)
      return true;
  }
  return false;
}

class Planner {
 public:
  Planner(const std::vector<BuildStep>& steps, fs::path work)
      : steps_(steps), work_(std::move(work)) {}

  std::vector<Job> plan(const Sources& sources) {
    for (const auto& [source, mode] : sources) {
      bool linked = false;
      for (const BuildStep* step : steps_compiling(steps_, source))
        linked = follow(*step, source, mode, 0) || linked;
      if (!linked) {
        throw Error(
            "the build compiles {}, but has made no library or program of it. Build it first. For "
            "a setup.py, also check that --python names the Python that it was built with.",
            source);
      }
    }
    for (const BuildStep& step : steps_) {
      if (step.is_recorded && is_product(step) && uses_.contains(&step)) add_inputs(step, 0);
    }
    std::vector<Job> jobs;
    // A step lies deeper than all that it reads. Sources that get debug info come first.
    std::vector<std::tuple<int, bool, const BuildStep*>> order;
    order.reserve(uses_.size());
    for (const auto& [step, use] : uses_) order.emplace_back(use.depth, use.holds.empty(), step);
    std::ranges::sort(order);
    jobs.reserve(order.size());
    for (const auto& [depth, is_plain, step] : order) jobs.push_back(job_for(*step));
    return jobs;
  }

 private:
  static constexpr int kDeepest = 16;

  struct Use {
    int depth = 0;
    Sources holds;
  };

  static bool is_product(const BuildStep& step) {
    return !is_any(step.output.extension().native(), {".o", ".obj", ".a"});
  }

  // Returns whether the step leads to a product that has been built.
  bool follow(const BuildStep& step, const std::string& source, Mode mode, int depth) {
    bool needed = is_product(step) && (file_id(step.output) || !step.existing.empty());
    for (const BuildStep& other :
         is_product(step) || depth > kDeepest ? std::span<const BuildStep>() : steps_) {
      if (other.source.empty() && other.output != step.output && reads(other, step.output)) {
        needed = follow(other, source, mode, depth + 1) || needed;
      }
    }
    if (!needed) return false;
    Use& use = uses_[&step];
    use.depth = std::max(use.depth, depth);
    use.holds[source] = mode;
    moved_[step.output] = work_ / step.output.relative_path();
    return true;
  }

  // No step of a recorded build has run, so a link needs a job for each of its inputs. Returns the
  // step's depth.
  int add_inputs(const BuildStep& step, int level) {
    Use& use = uses_[&step];
    moved_[step.output] = work_ / step.output.relative_path();
    for (const BuildStep& input :
         !step.source.empty() || level > kDeepest ? std::span<const BuildStep>() : steps_) {
      if (&input != &step && !is_product(input) && reads(step, input.output))
        use.depth = std::max(use.depth, add_inputs(input, level + 1) + 1);
    }
    return use.depth;
  }

  // Its commands that make its output, each with the folder that it runs in.
  const std::vector<std::pair<BuildStep, Command>>& commands_of(const BuildStep& step) {
    const auto [entry, is_new] = commands_.try_emplace(&step);
    BuildStep here{step.folder};
    for (const Command& command : is_new ? shell::parse(step.command) : std::vector<Command>()) {
      if (command[0].value == "cd" && command.size() == 2)
        here.folder = here.resolve(command[1].value);
      Command whole = with_response_files(command, here);
      if (!whole.empty() && makes_output(whole, here, step.output))
        entry->second.emplace_back(here, std::move(whole));
    }
    return entry->second;
  }

  static std::vector<std::string_view> parts_of(const Word& word) {
    return word.value.starts_with("-Wl,") ? split(word.value, ',')
                                          : std::vector<std::string_view>{word.value};
  }

  bool reads(const BuildStep& step, const fs::path& file) {
    const std::string name = file.filename();
    for (const auto& [here, command] : commands_of(step)) {
      for (const Word& word : command) {
        for (const std::string_view part : parts_of(word)) {
          if (part.ends_with(name) && here.resolve(part) == file) return true;
        }
      }
    }
    return false;
  }

  Word redirected(const Word& word, const BuildStep& here) const {
    std::string value;
    for (const std::string_view part : parts_of(word)) {
      const auto moved = moved_.find(here.resolve(part));
      // A library's own name, as after -soname, is no file.
      const bool is_file = moved != moved_.end() && (!word.value.starts_with("-Wl,") ||
                                                     part.ends_with(".a") || part.ends_with(".o"));
      value.append(value.empty() ? "" : ",").append(is_file ? moved->second.native() : part);
    }
    return value == word.value ? word : Word::of(value);
  }

  Job job_for(const BuildStep& step) {
    Job job{"",          step.folder,      step.output,          moved_.at(step.output),
            step.source, is_product(step), uses_.at(&step).holds};
    job.is_recorded = step.is_recorded;
    job.existing = step.existing;
    const bool gets_lines = !step.source.empty() && !job.holds.empty();
    if (gets_lines && diagnose::translation_of(job.holds.begin()->first))
      job.source_with_lines = job.output.parent_path() / step.source.filename();
    for (const auto& [here, command] : commands_of(step)) {
      Command changed = step.output.extension() == ".a" || job.holds.empty()
                            ? command
                            : ready_for_debug_flags(command, !step.source.empty());
      for (size_t i = 1; i < changed.size(); ++i) {
        // Other libraries are linked against as they are.
        const bool library =
            is_product(BuildStep{.output = changed[i].value}) && changed[i - 1].value != "-o";
        if (!library || changed[i].value.starts_with("-Wl,"))
          changed[i] = redirected(changed[i], here);
      }
      if (gets_lines) add_debug_flags(changed, job.holds.begin()->second);
      if (!job.source_with_lines.empty()) compile_copy(changed, here, job);
      if (!step.source.empty()) list_headers(changed, job.output);
      job.command += fmt::format("{}cd {} && {}", job.command.empty() ? "" : " && ",
                                 shell::quoted(here.folder.native()), shell::text_of(changed));
    }
    if (job.command.empty())
      throw Error("pyext does not understand the command that makes {}: {}", step.output.string(),
                  shortened(step.command, 300));
    return job;
  }

  const std::vector<BuildStep>& steps_;
  fs::path work_;
  std::map<const BuildStep*, Use> uses_;
  std::map<fs::path, fs::path> moved_;
  std::map<const BuildStep*, std::vector<std::pair<BuildStep, Command>>> commands_;
};

}  // namespace

std::vector<Job> plan_jobs(const std::vector<BuildStep>& steps, const Sources& sources,
                           const fs::path& work) {
  return Planner(steps, work).plan(sources);
}

}  // namespace pyext::rebuild
