#include "inspect/stack/outline.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "inspect/stack/library_path.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kLongestCycle = 128;   // rows
constexpr size_t kFewestRowsSaved = 3;  // by a repeat row
constexpr size_t kLongRecursion = 48;   // rows in functions that were all shown before
constexpr size_t kRecursionShown = 8;   // of those

Row frame_row(const Frame& frame, size_t number) {
  return {Row::Kind::kFrame, &frame, number, 0, 0, {}};
}

void add_name(std::vector<std::string_view>& names, std::string_view name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

// The first pattern that fits; null if none does.
const std::string* find_pattern(const Site& site, const std::vector<std::string>& patterns) {
  const auto found = std::ranges::find_if(patterns, [&](const std::string& pattern) {
    return has_pattern(site.function, pattern) || has_pattern(site.file, pattern) ||
           has_pattern(std::string(base_name(site.module)), pattern) || site.glue == pattern;
  });
  return found == patterns.end() ? nullptr : &*found;
}

void add_to_fold(std::vector<Row>& rows, std::string_view name) {
  if (rows.empty() || rows.back().kind != Row::Kind::kFold) rows.push_back({Row::Kind::kFold});
  ++rows.back().count;
  add_name(rows.back().names, name);
}

bool is_counted_in_fold(const Site& site) {
  return !site.inlined && !site.glue.empty() && site.glue != kInterpreterGlue &&
         site.glue != kRuntimeGlue;
}

// A label, such as the name of a task, must not get lost. `labelled` is the latest site with one.
bool has_new_label(const Site& site, const Site*& labelled) {
  if (site.annotations.empty()) return false;
  const Site* before = std::exchange(labelled, &site);
  return !before || before->annotations != site.annotations;
}

std::vector<Row> fold(std::span<const Frame> frames, const FoldChoices& choices) {
  const auto is_own = [](const Frame& frame) {
    return is_python(frame) && !library_path(frame.site->file);
  };
  // A program that is an installed package itself has no frames to favour.
  const bool favours_own = !choices.keeps_wrappers && std::ranges::any_of(frames, is_own);
  const bool has_native = !std::ranges::all_of(frames, is_python);
  const auto innermost = std::ranges::find_if(frames, is_python);
  std::vector<Row> rows;
  const Site* labelled = nullptr;
  for (const Frame& frame : frames) {
    const Site& site = *frame.site;
    if (frame.recovery == Recovery::kAfterGap && has_native)
      rows.push_back({.kind = Row::Kind::kGap});
    const bool is_inner = innermost != frames.end() && &frame == &*innermost;
    const bool is_wrapper =
        !has_new_label(site, labelled) && frame.is_wrapper && !is_inner && !choices.keeps_wrappers;
    const std::string* pattern = is_inner ? nullptr : find_pattern(site, choices.fold);
    if (find_pattern(site, choices.keep)) {
      rows.push_back(frame_row(frame, frame.number));
    } else if (pattern && !frame.folded) {
      add_to_fold(rows, *pattern);
    } else if (frame.folded || is_wrapper) {
      if (is_counted_in_fold(site)) add_to_fold(rows, site.glue);
    } else {
      rows.push_back(frame_row(frame, frame.number));
      rows.back().shows_variables = !is_python(frame) || is_inner || is_own(frame) || !favours_own;
    }
  }
  return rows;
}

bool alike(const Row& a, const Row& b) {
  if (a.frame && b.frame) return a.frame->site == b.frame->site;
  return a.kind == b.kind && a.count == b.count && a.names == b.names;
}

struct Cycle {
  size_t period = 0;
  size_t repeats = 0;  // after the first time
  size_t saved() const { return period * repeats; }
};

Cycle best_cycle(std::span<const Row> rows) {
  Cycle best;
  if (!rows.front().frame) return best;
  for (size_t period = 1; period <= std::min(kLongestCycle, rows.size() / 2); ++period) {
    if (best.repeats > 0 && period % best.period == 0 && period <= best.saved()) continue;
    const auto later = rows.subspan(period);
    const auto same =
        static_cast<size_t>(std::ranges::mismatch(later, rows, alike).in1 - later.begin());
    if (const Cycle cycle{period, same / period}; cycle.saved() > best.saved()) best = cycle;
  }
  return best;
}

std::vector<Row> collapse_cycles(std::span<const Row> rows) {
  std::vector<Row> out;
  while (!rows.empty()) {
    check_interrupt();
    const Cycle cycle = best_cycle(rows);
    if (cycle.repeats < 2 || cycle.saved() < kFewestRowsSaved) {
      out.push_back(rows.front());
      rows = rows.subspan(1);
      continue;
    }
    const auto once = rows.first(cycle.period);
    out.insert(out.end(), once.begin(), once.end());
    const auto frames =
        static_cast<size_t>(std::ranges::count(once, Row::Kind::kFrame, &Row::kind));
    out.push_back({Row::Kind::kRepeat, nullptr, 0, cycle.repeats, frames, {}});
    rows = rows.subspan(cycle.period + cycle.saved());
  }
  return out;
}

std::string_view function_of(const Row& row) {
  const Site& site = *row.frame->site;
  return site.function.empty() ? std::string_view("??") : site.function;
}

// Every module's code is called <module>, and every function without a symbol has the same name.
using Function = std::tuple<std::string_view, std::string_view, std::string_view, uint64_t>;

Function identity_of(const Row& row) {
  const Site& site = *row.frame->site;
  return {site.function, site.file, site.module, site.offset};
}

Row summarise(std::span<const Row> rows) {
  Row summary{Row::Kind::kRecursion, nullptr, 0, 0, 0, {}};
  for (const Row& row : rows) {
    summary.count += row.frame ? 1 : row.count * row.period;
    if (row.frame) add_name(summary.names, function_of(row));
  }
  return summary;
}

// Recursion over data, as in a tree walk, takes another path at each level and has no cycle.
std::vector<Row> collapse_irregular(std::span<const Row> rows) {
  std::vector<Row> out;
  std::set<Function> shown;
  const auto is_new = [&](const Row& row) {
    return row.frame && !shown.contains(identity_of(row));
  };
  while (!rows.empty()) {
    const auto run =
        rows.first(static_cast<size_t>(std::ranges::find_if(rows, is_new) - rows.begin()));
    size_t kept = run.size();
    if (run.size() >= kLongRecursion) {
      kept = kRecursionShown;
      while (kept < run.size() && !run[kept].frame) ++kept;
    }
    std::ranges::copy(run.first(kept), std::back_inserter(out));
    if (kept < run.size()) out.push_back(summarise(run.subspan(kept)));
    rows = rows.subspan(run.size());
    if (rows.empty()) break;
    shown.insert(identity_of(rows.front()));
    out.push_back(rows.front());
    rows = rows.subspan(1);
  }
  return out;
}

}  // namespace

std::vector<Row> full_outline(std::span<const Frame> frames, size_t first_number) {
  std::vector<Row> rows;
  rows.reserve(frames.size());
  for (const Frame& frame : frames) {
    if (frame.recovery == Recovery::kAfterGap) rows.push_back({.kind = Row::Kind::kGap});
    rows.push_back(frame_row(frame, first_number++));
  }
  return rows;
}

std::vector<Row> short_outline(std::span<const Frame> frames, const FoldChoices& choices) {
  return collapse_irregular(collapse_cycles(fold(frames, choices)));
}

std::vector<std::vector<const ThreadStack*>> group_threads(const ProcessStacks& process) {
  using Key = std::tuple<std::vector<const Site*>, std::optional<GilUse>, bool, bool,
                         std::optional<bool>, size_t, std::vector<std::string>>;
  std::map<Key, size_t> index;
  std::vector<std::vector<const ThreadStack*>> groups;
  for (const ThreadStack& thread : process.threads) {
    std::vector<const Site*> sites;
    std::vector<std::string> texts = thread.notes;
    for (const Frame& frame : thread.frames) {
      if (!frame.folded) sites.push_back(frame.site.get());
      if (!frame.locals) continue;
      for (const auto& [name, value, tensor] : *frame.locals)
        texts.insert(texts.end(), {name, value});
    }
    if (const std::optional<Caller>& caller = thread.caller)
      texts.push_back(std::to_string(caller->tid));
    const bool crashed = process.crash && process.crash->tid == thread.tid;
    const auto [entry, is_new] =
        index.try_emplace(Key(std::move(sites), thread.gil, crashed, thread.collecting,
                              thread.has_python_state, thread.unplaced, std::move(texts)),
                          groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&thread);
  }
  return groups;
}

}  // namespace pyext
