#include "packs/torch/distributed/recorder.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "packs/torch/distributed/recorder_choice.h"
#include "packs/torch/distributed/recorder_entry.h"
#include "packs/torch/distributed/recorder_instances.h"
#include "packs/torch/distributed/recorder_ring.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::torch::distributed {
namespace {

constexpr int kLooksAtRing = 4;
constexpr size_t kMostRecordedGroups = size_t{1} << 16;

// A group as it was read, before it is known which of its entries were intact.
struct GroupDraft {
  RecordedGroup group;
  uint64_t label_id = 0;      // of the oldest entry that the group's own fields come from
  std::vector<uint64_t> ids;  // of the entries of its operations
};

class RecorderReader {
 public:
  RecorderReader(Stop& stop, const torch::Layout& layout, RecorderInstance instance, Extent extent)
      : memory_(stop.process().target()),
        layout_(layout),
        fields_(distributed_part(layout)),
        python_(stop.values().has_python() ? &stop.values().types().python() : nullptr),
        instance_(instance),
        extent_(extent) {}

  // Nothing if the ring changed too much meanwhile.
  std::optional<std::vector<RecordedGroup>> look() {
    const Ring ring(memory_, fields_, instance_.address);
    std::map<uint64_t, std::vector<RingSlot>> by_group;
    const std::vector<RingSlot> all = ring.slots();
    if (all.empty()) return std::vector<RecordedGroup>();
    const uint64_t first_copied = ring.first_intact_id();
    for (const RingSlot& slot : all) {
      if (slot.id >= first_copied) by_group[slot.group_id].push_back(slot);
    }

    EntryReader entries(memory_, layout_, python_);
    std::vector<GroupDraft> drafts;
    for (const auto& [id, slots] : by_group) {
      try {
        drafts.push_back(read_group(entries, slots));
      } catch (const ReadError& error) {
        log::failure("read a group of the Flight Recorder", error);
      }
    }
    const uint64_t first_intact = ring.first_intact_id();
    std::vector<RecordedGroup> groups;
    for (GroupDraft& draft : drafts) {
      if (draft.label_id < first_intact) continue;
      auto& operations = draft.group.operations;
      const auto lost = std::ranges::lower_bound(draft.ids, first_intact) - draft.ids.begin();
      operations.erase(operations.begin(), operations.begin() + lost);
      groups.push_back(std::move(draft.group));
    }
    if (groups.empty()) return std::nullopt;
    add_members(groups);
    return groups;
  }

 private:
  GroupDraft read_group(EntryReader& entries, const std::vector<RingSlot>& slots) {
    const RecordedEntry newest = entries.read(slots.back().address);
    GroupDraft draft;
    RecordedGroup& group = draft.group;
    group.id = slots.back().group_id;
    group.name = newest.group;
    group.description = newest.description == "undefined" ? "" : newest.description;
    group.backend = newest.backend;
    group.queues_on_device = runs_on_device(group.backend);
    // Two threads can record in another order than they took their numbers.
    const RingSlot& highest =
        *std::ranges::max_element(slots | std::views::reverse, {}, &RingSlot::sequence);
    group.last_issued = highest.sequence;
    draft.label_id = highest.id;

    for (const auto& [slot, state] :
         choose_slots(slots, {instance_.has_events, group.queues_on_device}, extent_)) {
      check_interrupt();
      try {
        Operation operation = entries.read(slot.address).operation;
        // This closes a batch of sends and receives that has left the ring.
        if (slot.is_p2p && operation.kind == Operation::Kind::kCollective) continue;
        operation.state = state;
        group.operations.push_back(std::move(operation));
        draft.ids.push_back(slot.id);
      } catch (const ReadError& error) {
        log::failure("read an entry of the Flight Recorder", error);
        // Without it, the rank would seem to have finished that collective.
        if (slot.is_p2p || state != Operation::State::kPending) continue;
        group.operations.push_back({.sequence = slot.sequence});
        draft.ids.push_back(slot.id);
      }
    }
    return draft;
  }

  // In the order of their numbers within the group.
  std::vector<int> read_members(Address vector) {
    const auto ranks = memory_.read<libstdcxx::StdVector>(vector);
    std::vector<int> members;
    for (const uint64_t rank :
         memory_.read_array<uint64_t>(ranks.begin, ranks.size(kWord, RankList::kLimit))) {
      if (rank >= RankList::kLimit) throw ReadError(vector, "a damaged list of ranks");
      members.push_back(static_cast<int>(rank));
    }
    return members;
  }

  // It also turns each peer into a rank of the whole job.
  void add_members(std::vector<RecordedGroup>& groups) {
    constexpr size_t kLongestName = 256;
    std::map<std::string, std::vector<int>> members;
    for (const RecordedGroup& group : groups) members[group.name];
    try {
      const libstdcxx::Tree known = memory_.read(instance_.address, fields_.recorder.members);
      for (const Address item : known.items(memory_, kMostRecordedGroups)) {
        const Address name = memory_.read(Remote<c10d::Label>(item), fields_.label.name);
        const auto wanted = members.find(memory_.read_string(name, kLongestName));
        // gloo tells the recorder its members before it has a name.
        if (wanted != members.end() && !wanted->first.empty())
          wanted->second = read_members(item + fields_.label.size);
      }
    } catch (const ReadError& error) {
      log::failure("read the members of the Flight Recorder's groups", error);
    }
    for (RecordedGroup& group : groups) {
      const std::vector<int>& ranks = members[group.name];
      group.members = RankList::of(ranks);
      for (Operation& operation : group.operations) {
        const auto peer = static_cast<size_t>(operation.peer.value_or(RankList::kLimit));
        operation.peer = peer < ranks.size() ? std::optional(ranks[peer]) : std::nullopt;
      }
    }
  }

  Memory memory_;  // The process's own cache may be older than an entry.
  const torch::Layout& layout_;
  const Layout& fields_;
  const cpython::Python* python_;
  RecorderInstance instance_;
  Extent extent_;
};

// A program that destroys its groups and makes new ones uses the same names again.
void drop_earlier_namesakes(std::vector<RecordedGroup>& groups) {
  std::map<std::pair<std::string, std::string>, uint64_t> newest;
  for (const RecordedGroup& group : groups) {
    uint64_t& id = newest[{group.name, group.backend}];
    id = std::max(id, group.id);
  }
  std::erase_if(groups, [&](const RecordedGroup& group) {
    return group.id != newest.at({group.name, group.backend});
  });
}

}  // namespace

Recording read_recorders(Stop& stop, Extent extent) {
  const torch::Layout* layout = layout_with_distributed(stop);
  if (!layout) return {};
  Recording recording;
  const int looks = stop.process().target().stands_still() ? 1 : kLooksAtRing;
  for (const RecorderInstance instance :
       find_recorders(stop.process(), distributed_part(*layout)).on) {
    recording.is_on = true;
    RecorderReader reader(stop, *layout, instance, extent);
    std::optional<std::vector<RecordedGroup>> groups;
    for (int look = 0; look < looks && !groups; ++look) {
      try {
        groups = reader.look();
      } catch (const ReadError& error) {
        log::failure("read the Flight Recorder", error);
      }
    }
    if (groups) std::ranges::move(*groups, std::back_inserter(recording.groups));
  }
  drop_earlier_namesakes(recording.groups);
  return recording;
}

}  // namespace pyext::torch::distributed
