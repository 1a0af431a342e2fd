#include "control/load_watches.h"

#include <algorithm>

#include "control/python_place.h"
#include "support/spelling.h"
#include "support/text.h"

namespace pyext::control {
namespace {

std::vector<std::string> matching(const LoadWatch& watch, const std::vector<Arrival>& arrivals) {
  std::vector<std::string> paths;
  for (const auto& [name, library] : arrivals) {
    const std::string path(library->path());
    if (library_matches(watch.pattern, name) || library_matches(watch.pattern, path))
      paths.push_back(path);
  }
  return paths;
}

// The debugger keeps a breakpoint over a reload or a second run, so each is set only once.
std::string set_breakpoints(LoadWatch& watch, Host& host, const LoadWatches::SetBreakpoint& set) {
  const std::vector<Breakpoint> existing = host.debugger().breakpoints();
  watch.breakpoints.resize(watch.locations.size());
  std::string report;
  for (size_t i = 0; i < watch.locations.size(); ++i) {
    if (std::ranges::count(existing, watch.breakpoints[i], &Breakpoint::number) > 0) continue;
    auto [number, text] = set(watch.locations[i]);
    watch.breakpoints[i] = number;
    report += text;
  }
  return report;
}

}  // namespace

std::string LoadWatches::add(LoadWatch watch, const std::vector<Arrival>& present, Host& host,
                             const SetBreakpoint& set) {
  watch.number = ++last_number_;
  std::string report = fmt::format("break-on-load {}: ", watch.number);
  const std::vector<std::string> paths = matching(watch, present);
  watch.matched = !paths.empty();
  if (paths.empty()) {
    report += watch.locations.empty()
                  ? fmt::format("will stop when {} loads.", watch.pattern)
                  : fmt::format("will set {} when {} loads.",
                                count_of(watch.locations.size(), "breakpoint"), watch.pattern);
  } else {
    report += fmt::format("{} is already loaded{}.", list_of(paths),
                          watch.locations.empty()
                              ? ", so this stops only when it loads again, as in another run"
                              : "");
  }
  report = Style::plain(report) + "\n";
  const bool done = watch.matched && !watch.locations.empty();
  if (done) report += set_breakpoints(watch, host, set);
  if (!done || !watch.once) watches_.push_back(std::move(watch));
  return report;
}

void LoadWatches::remove(int number) {
  if (std::erase_if(watches_, [&](const LoadWatch& watch) { return watch.number == number; }) ==
      0) {
    throw Error("there is no break-on-load {}. See `break-on-load --list`.", number);
  }
}

Action LoadWatches::on_arrivals(const std::vector<Arrival>& arrivals, Host& host,
                                const SetBreakpoint& set) {
  Action action;
  for (LoadWatch& watch : watches_) {
    const std::vector<std::string> paths = matching(watch, arrivals);
    if (paths.empty()) continue;
    ++watch.hits;
    watch.matched = true;
    if (watch.locations.empty()) {
      action.reasons.emplace_back(LibraryLoaded{watch.number, paths});
      continue;
    }
    action.notices += host.colours().heading(fmt::format("break-on-load {}: loaded {}.",
                                                         watch.number, list_of(paths))) +
                      "\n";
    action.notices += set_breakpoints(watch, host, set);
  }
  std::erase_if(watches_, [](const LoadWatch& watch) { return watch.once && watch.hits > 0; });
  if (action.stops()) action.place = python_place(host);
  return action;
}

std::string LoadWatches::on_exit(const std::set<std::string>& seen, bool has_followed) const {
  std::string report;
  for (const LoadWatch& watch : watches_) {
    if (watch.matched) continue;
    if (!has_followed) {
      report +=
          Style::plain(fmt::format("break-on-load {}: pyext cannot tell whether {} loaded. The "
                                   "program is static, or pyext could not follow its loader.",
                                   watch.number, watch.pattern)) +
          "\n";
      continue;
    }
    const std::string word = watch.pattern.substr(0, watch.pattern.find(".so"));
    Suggestions near(word);
    for (const std::string& path : seen) {
      const std::string name = familiar_name(path);
      near.consider(name);
      if (name.starts_with("lib")) near.consider(name.substr(3), name);
      if (contains(name, word)) near.consider(word, name);
    }
    report += Style::plain(fmt::format("break-on-load {}: no library matched {}.{}", watch.number,
                                       watch.pattern, near.question())) +
              "\n";
  }
  return report;
}

void LoadWatches::process_ended() {
  for (LoadWatch& watch : watches_) watch.matched = false;
}

}  // namespace pyext::control
