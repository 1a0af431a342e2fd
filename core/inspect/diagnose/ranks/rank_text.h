#pragma once

#include <string>
#include <vector>

#include "inspect/diagnose/ranks/rank_waits.h"
#include "inspect/diagnose/ranks/verdict.h"

// The phrases and the facts that the verdict's findings share.
namespace pyext::diagnose::ranks {

// Of one kind. A broken job can have as many causes as ranks.
inline constexpr size_t kMostFindings = 8;

std::string capitalized(std::string text);
// "rank 2", or "ranks 0-1,3".
std::string named(const std::vector<int>& ranks);
// The same, and then the verb that fits: "rank 2 waits", "ranks 0-1 wait".
std::string named(const std::vector<int>& ranks, std::string_view one, std::string_view several);
std::vector<int> numbers_of(const std::vector<const Rank*>& ranks);

// " at train.py:12", or nothing if the place is unknown.
std::string at_line(const SourcePlace& place);
// "in step at train.py:12".
std::string in_function(const SourcePlace& place);
// "the default group", or "group 2 [2-3]".
std::string group_text(const Group& group);
// "all_reduce", or "recv from rank 1 with tag 7".
std::string call_text(const Call& call);
// "all_reduce #4 of the default group".
std::string meeting_text(const Meeting& meeting);
// "12 seconds", "5 minutes".
std::string duration_text(double seconds);

// Sets the facts "file" and "line", with this before their names.
void add_place_facts(Finding& finding, const SourcePlace& place, const std::string& prefix = "");
// The facts about the operation that the others wait in.
void add_meeting_facts(Finding& finding, const Meeting& meeting);

// Sets the suspects and their pids. Says where they run, and whether they share a host.
void blame(RankFinding& found, const Job& job, const std::vector<const Rank*>& suspects);

// Adds the sentence on those of `found.waiting` that the finding has not `mentioned`.
void mention_other_waiters(RankFinding& found, std::vector<int> mentioned);

}  // namespace pyext::diagnose::ranks
