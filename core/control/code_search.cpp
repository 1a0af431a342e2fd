#include "control/code_search.h"

#include <algorithm>
#include <deque>
#include <map>

#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kMostInstructions = 200'000;  // of one function
constexpr size_t kMostFunctions = 4000;        // of glue behind one call
constexpr size_t kMostGatesInGlue = 16;

// Glue destroys and copies the user's objects as it converts arguments. With no `symbol`, every
// constructor counts as wanted.
bool is_housekeeping(std::string_view function, std::string_view symbol) {
  const size_t last = function.rfind("::");
  if (last == std::string_view::npos) return false;
  const std::string_view own = function.substr(last + 2);
  if (own.starts_with('~') || (own == "drop" && contains(function, " as "))) return true;
  const auto parameters = parameter_types(symbol);
  return function.substr(0, last).ends_with(own) && parameters.size() == 1 &&
         parameters[0].ends_with('&') && contains(parameters[0], own);
}

// All ways from one instruction through a function, each up to the first statement that `stops`.
struct Walk {
  std::vector<Address> stops;
  std::vector<Address> callees;  // and functions whose address it takes
  std::vector<Address> pointer_calls;
  std::vector<Address> pointer_jumps;
};

class Walker {
 public:
  using Stops = std::function<bool(const Position&)>;

  Walker(CodeMap& code, Stops stops) : code_(code), stops_(std::move(stops)) {}

  // From the function's start, and from each place that no instruction runs into, as the cases of a
  // switch are.
  Walk run_all(const CodeMap::Function& function) {
    for (Address pc = function.range.start; pc && function.range.contains(pc);) {
      const Flow flow = code_.flow_at(pc);
      if (flow.kind == Flow::Kind::kJump || flow.kind == Flow::Kind::kReturn)
        go_to(&function, flow.next);
      pc = flow.next;
    }
    return run(function.range.start);
  }

  Walk run(Address start) {
    go_to(code_.function_at(start), start);
    while (!pending_.empty() && seen_.size() < kMostInstructions) {
      const auto [function, pc] = pending_.back();
      pending_.pop_back();
      visit(*function, pc);
    }
    return std::move(walk_);
  }

 private:
  void go_to(const CodeMap::Function* function, Address pc) {
    if (function && function->range.contains(pc) && seen_.insert(pc).second)
      pending_.emplace_back(function, pc);
  }

  // An optimiser mixes the code of several lines. Only that of a line which has begun counts.
  bool begins_statement(const CodeMap::Function& function, Address pc) {
    const auto rows =
        std::ranges::equal_range(code_.rows(function), pc.value(), {}, &LineRow::address);
    for (const LineRow& row : rows) {
      if (row.is_statement) begun_.emplace(row.file, row.line);
    }
    return !rows.empty() && begun_.contains({rows.back().file, rows.back().line});
  }

  void visit(const CodeMap::Function& function, Address pc) {
    if (stops_ && begins_statement(function, pc) && stops_(code_.position(pc))) {
      walk_.stops.push_back(pc);
      return;
    }
    const Flow flow = code_.flow_at(pc);
    if (flow.kind == Flow::Kind::kReturn || flow.kind == Flow::Kind::kStop) return;
    if (flow.loaded) walk_.callees.push_back(flow.loaded);
    if (flow.kind != Flow::Kind::kJump) go_to(&function, flow.next);
    if (flow.kind == Flow::Kind::kNext) return;
    if (!flow.target) {
      (flow.kind == Flow::Kind::kCall ? walk_.pointer_calls : walk_.pointer_jumps).push_back(pc);
    } else if (flow.kind != Flow::Kind::kCall && function.range.contains(flow.target)) {
      go_to(&function, flow.target);
    } else if (flow.kind == Flow::Kind::kCall || code_.function_starting_at(flow.target)) {
      walk_.callees.push_back(flow.target);
    } else {
      go_to(code_.function_at(flow.target), flow.target);
    }
  }

  CodeMap& code_;
  Stops stops_;
  Walk walk_;
  std::set<Address> seen_;
  std::set<std::pair<std::string_view, int>> begun_;
  std::vector<std::pair<const CodeMap::Function*, Address>> pending_;
};

// Glue does not change, and the same templates lie behind many calls.
const Walk& walk_of_glue(CodeMap& code, const CodeMap::Function& function) {
  struct Walks {
    std::map<Address, Walk> by_entry;
  };
  std::map<Address, Walk>& walks = code.process().lasting<Walks>().by_entry;
  if (const auto found = walks.find(function.range.start); found != walks.end())
    return found->second;
  const Walker::Stops is_users = [](const Position& here) {
    return !here.empty() && !is_housekeeping(here.front().function, "");
  };
  const Walker::Stops stops = code.is_all_library_source(function) ? nullptr : is_users;
  Walk walk = Walker(code, stops).run(function.range.start);
  if (!walk.pointer_jumps.empty()) walk = Walker(code, stops).run_all(function);
  code.name_together(walk.callees);
  std::erase_if(walk.callees, [&](Address each) { return !code.function_starting_at(each); });
  return walks[function.range.start] = std::move(walk);
}

// In C++, a library's function can call the user's by name only if it is a template. The others are
// most of the glue, as they lead to all handling of errors.
bool is_plain_library_function(CodeMap& code, const CodeMap::Function& function) {
  const std::string& symbol = function.site.symbol;
  const size_t parameters = symbol.find('(');
  return parameters != std::string::npos && !contains(symbol, "{lambda") &&
         !contains(symbol, "(anonymous") && symbol.find('<') > parameters &&
         code.is_all_library_source(function);
}

bool starts_in_users_code(CodeMap& code, const CodeMap::Function& function) {
  if (!function.site.glue.empty()) return false;
  if (code.is_translated(function.site) || code.is_all_library_source(function)) return false;
  const Position& first = code.position(function.range.start);
  return !first.empty() && first.front().function == function.site.function;
}

}  // namespace

bool is_new_line(const Position& from, const Position& here, Reach reach) {
  if (here.empty() || from.empty()) return !here.empty();
  const size_t depth = from.size() - 1;
  const bool in_same_call = here.size() > depth && here[depth].function == from[depth].function &&
                            std::equal(from.begin(), from.end() - 1, here.begin());
  if (!in_same_call) return true;
  if (reach == Reach::kOut) return false;
  return here[depth] != from[depth] || (reach == Reach::kInto && here.size() > from.size());
}

void search_line(CodeMap& code, Address pc, const Position& from, Reach reach, Goals& goals) {
  const Walk walk =
      Walker(code, [&](const Position& here) { return is_new_line(from, here, reach); }).run(pc);
  goals.lines.insert(walk.stops.begin(), walk.stops.end());
  goals.gates.insert(walk.pointer_jumps.begin(), walk.pointer_jumps.end());
  if (reach != Reach::kInto) return;
  goals.gates.insert(walk.pointer_calls.begin(), walk.pointer_calls.end());
  search_calls(code, walk.callees, goals);
}

void search_calls(CodeMap& code, std::span<const Address> functions, Goals& goals) {
  std::set<Address> seen(functions.begin(), functions.end());
  std::deque<Address> pending(seen.begin(), seen.end());
  size_t gates = 0;
  code.name_together(functions);
  for (; !pending.empty() && seen.size() < kMostFunctions; pending.pop_front()) {
    const CodeMap::Function* function = code.function_starting_at(pending.front());
    if (!function || !code.has_lines(*function) || is_plain_library_function(code, *function) ||
        is_housekeeping(function->site.function, function->site.symbol))
      continue;
    if (starts_in_users_code(code, *function)) {
      goals.entries.insert(code.after_prologue(*function));
      continue;
    }
    const Walk& walk = walk_of_glue(code, *function);
    goals.entries.insert(walk.stops.begin(), walk.stops.end());
    for (const auto* some : {&walk.pointer_calls, &walk.pointer_jumps}) {
      for (const Address gate : *some) {
        if (++gates <= kMostGatesInGlue) goals.gates.insert(gate);
      }
    }
    for (const Address callee : walk.callees) {
      if (seen.insert(callee).second) pending.push_back(callee);
    }
  }
}

Callees callees_of(CodeMap& code, const CodeMap::Function& function) {
  Callees callees;
  // This reads straight through, so that it also sees the cases of a switch.
  std::vector<Address> targets;
  for (Address pc = function.range.start; pc && function.range.contains(pc);) {
    const Flow flow = code.flow_at(pc);
    const bool leaves = flow.kind == Flow::Kind::kCall || flow.kind == Flow::Kind::kJump;
    if (leaves && !flow.target) callees.has_pointer_call = true;
    if (flow.target && !function.range.contains(flow.target)) targets.push_back(flow.target);
    pc = flow.next;
  }
  std::ranges::sort(targets);
  targets.erase(std::ranges::unique(targets).begin(), targets.end());
  code.name_together(targets);
  for (const Address target : targets) {
    if (const auto* callee = code.function_starting_at(target)) callees.functions.push_back(callee);
  }
  return callees;
}

}  // namespace pyext::control
