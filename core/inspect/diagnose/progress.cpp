#include "inspect/diagnose/progress.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "inspect/diagnose/evidence.h"
#include "inspect/target/live_process.h"
#include "inspect/values/knowledge.h"
#include "inspect/values/program.h"
#include "platform/linux/procfs.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kInterval = std::chrono::milliseconds(23);  // so that it keeps step with no sleep()
constexpr double kBusy = 0.05;                             // of one processor
constexpr size_t kMostNamed = 5;
constexpr size_t kIdentifyingBytes = 1024;

// Its path, its address and its first bytes.
using LoadedLibrary = std::tuple<std::string, Address, std::string>;

struct Track {
  std::string name;
  std::map<size_t, int> stacks;  // how often each was seen, by its hash
  size_t first = 0;
  size_t last = 0;
  int samples = 0;
  std::string place;  // the latest

  // A loop that polls is now and then seen outside its sleep.
  bool keeps_returning() const { return first == last && 10 * stacks.at(last) >= 9 * samples; }
};

class Watcher {
 public:
  Watcher(int pid, BinaryCache& binaries)
      : pid_(pid),
        binaries_(binaries),
        debugger_(procfs::tracer_of(pid)),
        own_before_(procfs::cpu_seconds(pid)),
        wakings_(-wakings()),
        debugger_before_(debugger_seconds()) {}

  void sample() {
    LiveProcess process(pid_);
    process.never_pause();
    if (program_) program_->advance(process);
    Stop& stop = (program_ ? *program_ : program_.emplace(process, binaries_)).stop();
    note_new_debugger();
    note_new_libraries(stop.process());
    for (const ThreadStack& thread :
         stop.read_stacks({std::nullopt, Detail::kNames, false}).threads) {
      const Frame* innermost = innermost_python(thread);
      if (!innermost) continue;
      std::string lines;
      for (const Frame& frame : thread.frames) {
        if (frame.python) lines += fmt::format("{}:{} ", frame.site->function, frame.site->line);
      }
      Track& track = tracks_[thread.tid];
      track.name = thread.name;
      track.last = std::hash<std::string>()(lines);
      if (track.samples++ == 0) track.first = track.last;
      ++track.stacks[track.last];
      track.place = fmt::format("{}:{}", base_name(innermost->site->file), innermost->site->line);
    }
  }

  std::vector<Finding> finish(double seconds, double elapsed) {
    wakings_ += wakings();
    own_ = (procfs::cpu_seconds(pid_) - own_before_) / elapsed;
    debuggers_ = (debugger_seconds() - debugger_before_) / elapsed;
    std::vector<Finding> findings{conclusion(seconds)};
    python(findings);
    findings.push_back(processor());
    findings.push_back(libraries());
    return findings;
  }

 private:
  int wakings() const { return procfs::number(pid_, pid_, "voluntary_ctxt_switches"); }

  bool uses_gpu() const {
    return std::ranges::any_of(pack_knowledge(), [&](const Knowledge* pack) {
      return pack->uses_gpu && pack->uses_gpu(pid_);
    });
  }

  // With its helpers, as cuda-gdb has one.
  double debugger_seconds() const {
    if (debugger_ == 0) return 0;
    const std::vector<int> job = procfs::with_descendants({pid_});
    double sum = 0;
    for (const int pid : procfs::with_descendants({debugger_})) {
      if (std::ranges::count(job, pid) == 0) sum += procfs::cpu_seconds(pid);
    }
    return sum;
  }

  // A debugger may attach during the watch.
  void note_new_debugger() {
    if (debugger_ != 0 || procfs::number(pid_, pid_, "TracerPid") == 0) return;
    debugger_ = procfs::tracer_of(pid_);
    debugger_before_ = debugger_seconds();
  }

  // A rebuilt library is often loaded from the same path to the same address. Its first bytes, with
  // its build id, tell it from the one that it replaces.
  void note_new_libraries(Process& process) {
    std::set<LoadedLibrary> present;
    for (const Library& library : process.libraries().all()) {
      if (!contains(library.name(), ".so")) continue;
      std::string start(kIdentifyingBytes, '\0');
      if (!process.memory().try_read(library.range().start,
                                     std::as_writable_bytes(std::span(start))))
        continue;
      const LoadedLibrary identity{library.path(), library.range().start, std::move(start)};
      if (present_ && !present_->contains(identity)) loaded_.emplace_back(library.name());
      present.insert(identity);
    }
    present_ = std::move(present);
  }

  Finding conclusion(double seconds) const {
    const auto say = [&](const char* kind, std::string_view words) {
      return Finding{kind, fmt::format("In {} s: {}", seconds, words), {}};
    };
    const auto moves = [&](const auto& each) {
      return each.second.stacks.size() > 1 && (own_ >= kBusy || !each.second.keeps_returning());
    };
    const auto main = tracks_.find(pid_);
    const bool any_moves = std::ranges::any_of(tracks_, moves);
    if (main != tracks_.end() && moves(*main))
      return say("moving", "it is not stuck, as Python moves on.");
    if (!loaded_.empty()) return say("loading", "it is slow, and still loads libraries.");
    if (debuggers_ >= kBusy)
      return say(
          "debugger_busy",
          "it waits for its debugger, which is at work. `pyext doctor PID` shows what slows that.");
    if (any_moves)
      return say("others_moving", "the main thread stays at its line, while others move on.");
    if (own_ >= kBusy)
      return say("busy", fmt::format("it stays at one Python line but uses the CPU: it {}.",
                                     uses_gpu() ? "computes, compiles PTX, or spins as it waits "
                                                  "for a GPU"
                                                : "computes, or spins as it waits"));
    if (wakings_ > 1)
      return say(
          "polling",
          fmt::format("it mostly waits, but woke {} times, as a loop that sleeps or polls does.",
                      wakings_));
    if (procfs::status(pid_, pid_, "State") == "T")
      return say("stopped",
                 fmt::format("a signal has it stopped. `kill -CONT {}` lets it go on.", pid_));
    return say("idle",
               debugger_ != 0
                   ? "nothing moved. It waits for something, or its debugger has it stopped."
                   : "nothing moved. It waits for something, or is stuck.");
  }

  void python(std::vector<Finding>& findings) const {
    size_t named = 0;
    for (const auto& [tid, track] : tracks_) {
      const bool moves = track.stacks.size() > 1;
      if (tid != pid_ && (!moves || ++named > kMostNamed)) continue;
      findings.push_back({moves ? "python_moves" : "python_stays",
                          fmt::format("  Thread {} {} {}.", thread_label(tid, track.name),
                                      moves ? fmt::format("was seen at {}, last at",
                                                          count_of(track.stacks.size(), "place"))
                                            : "stayed at",
                                      track.place),
                          {tid}});
    }
  }

  Finding processor() const {
    const std::string debugger =
        debugger_ == 0
            ? ""
            : fmt::format(", and its debugger, {} (pid {}), {:.0f}%",
                          procfs::name(debugger_, debugger_), debugger_, debuggers_ * 100);
    return {"cpu", fmt::format("  It used {:.0f}% of a CPU{}.", own_ * 100, debugger), {}};
  }

  Finding libraries() const {
    return {"libraries",
            loaded_.empty()
                ? "  It loaded no library."
                : fmt::format("  It loaded {} more, the last being {}.",
                              loaded_.size() == 1 ? "1 library"
                                                  : with_commas(loaded_.size()) + " libraries",
                              loaded_.back()),
            {}};
  }

  int pid_;
  BinaryCache& binaries_;
  int debugger_;
  std::optional<Program> program_;
  std::map<int, Track> tracks_;
  std::optional<std::set<LoadedLibrary>> present_;  // at the last sample
  std::vector<std::string> loaded_;
  double own_before_;
  int wakings_;             // of the main thread
  double debugger_before_;  // its processor time as the watch first saw it
  double own_ = 0;
  double debuggers_ = 0;
};

}  // namespace

std::map<int, std::vector<Finding>> watch_progress(const std::vector<int>& pids, double seconds,
                                                   BinaryCache& binaries) {
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  std::map<int, Watcher> watchers;
  for (const int pid : pids) watchers.try_emplace(pid, pid, binaries);
  for (;;) {
    for (auto watcher = watchers.begin(); watcher != watchers.end();) {
      try {
        watcher->second.sample();
        ++watcher;
      } catch (const Error& error) {
        log::failure("watch a process", error);
        watcher = watchers.erase(watcher);
      }
    }
    if (watchers.empty() || elapsed() >= seconds) break;
    check_interrupt_now();
    std::this_thread::sleep_for(kInterval);
  }
  std::map<int, std::vector<Finding>> findings;
  for (auto& [pid, watcher] : watchers) findings[pid] = watcher.finish(seconds, elapsed());
  return findings;
}

}  // namespace pyext::diagnose
