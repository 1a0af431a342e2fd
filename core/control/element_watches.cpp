#include "control/element_watches.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "control/python_place.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/reader.h"
#include "platform/linux/ptrace_rights.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr std::string_view kWatchCommand = "watch-tensor";
// The most bytes that one store instruction writes.
constexpr int64_t kWidestStore = 64;
constexpr size_t kMostNativeFrames = 6;

std::pair<Address, Address> as_pair(const AddressRange& range) {
  return {range.start, range.end};
}

void check_watchable(const std::string& expression, const tensor::View& view, Host& host) {
  if (host.is_core()) throw Error("a core does not run, so nothing in it can change.");
  if (view.on_gpu || (!view.device.empty() && !view.device.starts_with("cpu") &&
                      !view.device.ends_with("_host") && view.device != "meta")) {
    throw Error("{} is on {}, and a watchpoint sees only what the host's processor writes.",
                expression, view.device);
  }
  tensor::require_numbers(view);
  if (view.count() == 0) throw Error("{} has no elements.", expression);
  const Architecture& cpu = host.architecture();
  if (cpu.abi().watchpoints == 0) throw Error("pyext sets no watchpoints on {}.", cpu.name());
  if (host.stop().process().target().info().host && !has_debug_registers())
    throw Error("this machine has no hardware watchpoints, as in some sandboxes.");
}

[[noreturn]] void refuse_as_too_large(const std::string& expression, const tensor::View& view,
                                      size_t watchpoints) {
  throw Error(
      "{} has {}, and the processor can watch only {} aligned pieces of up to 8 bytes. Choose "
      "fewer, as in {}[{}].",
      expression, count_of(view.count(), "element"), watchpoints, expression,
      fmt::join(std::vector<int>(view.shape.size()), ", "));
}

Address address_of(const tensor::View& view, std::span<const int64_t> index) {
  Address address = view.data;
  for (size_t i = 0; i < index.size(); ++i)
    address = address + (static_cast<uint64_t>(index[i]) * static_cast<uint64_t>(view.strides[i]));
  return address;
}

// The frame that wrote, its native callers that are not glue, and the user's Python line.
StopPlace writer_place(Host& host) {
  ProcessStacks stacks =
      host.stop().read_stacks({.only_thread = host.selected_thread(), .at_last_instruction = true});
  if (stacks.threads.empty()) return {std::move(stacks), std::nullopt};
  ThreadStack& thread = stacks.threads.front();
  const auto python = std::ranges::find_if(thread.frames, is_python);
  // A worker's stack is short, and ends with the Python frames of the thread that it works for.
  if (python == thread.frames.end()) {
    stacks.threads.resize(1);
    stacks.notes.clear();
    return {std::move(stacks), std::nullopt};
  }
  const auto count = static_cast<size_t>(python - thread.frames.begin());
  std::vector<size_t> shown;
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || (thread.frames[i].site->glue.empty() && !thread.frames[i].folded))
      shown.push_back(i);
  }
  // Of many, the outermost is kept too: it is what the Python line has called.
  if (shown.size() > kMostNativeFrames)
    shown.erase(shown.begin() + kMostNativeFrames - 1, shown.end() - 1);
  std::ranges::copy(python_positions(thread), std::back_inserter(shown));
  return {std::move(stacks), std::move(shown)};
}

}  // namespace

std::vector<AddressRange> aligned_words(std::vector<AddressRange> ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::start);
  std::vector<AddressRange> joined;
  for (const AddressRange& range : ranges) {
    if (joined.empty() || joined.back().end < range.start) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  std::vector<AddressRange> words;
  for (auto [start, end] : joined) {
    while (start < end) {
      uint64_t size = kWord;
      while (start.value() % size != 0 || end < start + size) size /= 2;
      words.push_back({start, start + size});
      start = start + size;
    }
  }
  return words;
}

std::vector<AddressRange> ElementWatches::words(bool with_marks) const {
  // Each watch keeps its own words, so that the end of one adds no watchpoint for another. lldb
  // cannot do that while it decides whether to stop.
  std::vector<AddressRange> all;
  for (const Watch& watch : watches_) {
    std::ranges::copy(watch.words, std::back_inserter(all));
    if (!with_marks) continue;
    for (const Mark& mark : watch.marks) all.push_back({mark.address, mark.address + kWord});
  }
  std::ranges::sort(all, {}, as_pair);
  all.erase(std::ranges::unique(all, {}, as_pair).begin(), all.end());
  return all;
}

// The owners get only spare watchpoints, and not the last one, which the user may want.
void ElementWatches::fit_marks(size_t room) {
  for (const size_t kept : {1U, 0U}) {
    for (auto each = watches_.rbegin(); each != watches_.rend() && words(true).size() >= room;
         ++each)
      each->marks.resize(std::min(kept, each->marks.size()));
  }
}

std::string ElementWatches::add(const std::string& expression, const tensor::View& view,
                                Host& host) {
  check_watchable(expression, view, host);
  const size_t total = host.architecture().abi().watchpoints;
  if (view.count() > total * kWord) refuse_as_too_large(expression, view, total);
  Memory& memory = host.stop().process().memory();
  Watch watch{last_number_ + 1, expression, view};
  for (uint64_t position = 0; position < view.count(); ++position) {
    const std::vector<int64_t> index = tensor::unravel(position, view.shape);
    const Address address = address_of(view, index);
    watch.elements.push_back({index.empty() ? expression : expression + tensor::index_text(index),
                              address, tensor::read_element(memory, view, position)});
    watch.words.push_back({address, address + view.dtype.size});
  }
  watch.words = aligned_words(std::move(watch.words));
  const size_t needed = watch.words.size();
  if (needed > total) refuse_as_too_large(expression, view, total);
  for (const Address mark : view.owner_marks) {
    if (mark) watch.marks.push_back({mark, memory.read<Address>(mark)});
  }

  const size_t room = total - std::min(total, host.debugger().other_watchpoints());
  const std::string notices = drop_disarmed(host) + drop_ended(host);
  const std::vector<AddressRange> in_use = words(false);
  for (const AddressRange& word : watch.words) {
    for (const AddressRange& other : in_use) {
      // lldb takes two watchpoints at one address for the same one.
      if (word.start < other.end && other.start < word.end && as_pair(word) != as_pair(other))
        throw Error("{} overlaps what is watched already. See `watch-tensor --list`.", expression);
    }
  }
  const std::vector<Watch> before = watches_;
  watches_.push_back(std::move(watch));
  if (words(false).size() > room) {
    watches_ = before;
    throw Error(
        "{} needs {}, and {} of the processor's {} are in use. Delete one, with `watch-tensor "
        "--delete` or the debugger's own command.",
        expression, count_of(needed, "hardware watchpoint"), total - room + in_use.size(), total);
  }
  fit_marks(room);
  try {
    update(host, false);
  } catch (const Error&) {
    watches_ = before;
    update(host, false);
    throw;
  }
  ++last_number_;
  return notices + guard_.take_warning() +
         Style::plain(fmt::format(
             "{} {}: will stop when {} changes. It is {}.", kWatchCommand, last_number_, expression,
             view.shape.empty() ? element_text(view.dtype, watches_.back().elements[0].value)
                                : tensor::summary(memory, view))) +
         "\n";
}

std::string ElementWatches::remove(const std::vector<int>& numbers, Host& host) {
  for (const int number : numbers) {
    if (std::ranges::count(watches_, number, &Watch::number) == 0)
      throw Error("there is no {0} {1}. See `{0} --list`.", kWatchCommand, number);
  }
  std::erase_if(watches_, [&](const Watch& watch) {
    return numbers.empty() || std::ranges::count(numbers, watch.number) > 0;
  });
  return drop_disarmed(host);
}

std::string ElementWatches::list(Host& host) {
  std::string text = drop_disarmed(host);
  text += drop_ended(host);
  for (const Watch& watch : watches_) {
    text += Style::plain(fmt::format("{:<3} {} at {}: {}; changed {}", watch.number,
                                     watch.expression, hex(watch.view.data),
                                     count_of(watch.words.size(), "hardware watchpoint"),
                                     count_of(static_cast<uint64_t>(watch.hits), "time"))) +
            "\n";
  }
  return watches_.empty()
             ? text + "No tensor is watched. Give an element, as in `watch-tensor x[3]`.\n"
             : text;
}

bool ElementWatches::is_gone(const Watch& watch, Host& host) {
  Memory& memory = host.stop().process().memory();
  const tensor::View& view = watch.view;
  if (!memory.try_read<char>(view.data)) return true;
  for (const Mark& mark : watch.marks) {
    if (memory.try_read<Address>(mark.address) != mark.value) return true;
  }
  if (!view.owner) return false;
  try {
    const tensor::View owner = host.stop().values().read_array(view.owner);
    const auto owned = tensor::range_of_elements(owner);
    // An owner of an opaque type has no range, and neither has an empty one.
    return owned ? !owned->contains(view.data) : owner.count() == 0;
  } catch (const ReadError& error) {
    log::debug("the owner of {} is gone: {}", watch.expression, error.what());
    return true;
  }
}

std::string ElementWatches::drop_ended(Host& host) {
  std::string notices;
  std::erase_if(watches_, [&](const Watch& watch) {
    if (!is_gone(watch, host)) return false;
    notices += Style::plain(fmt::format("{} {} has ended, as the memory of {} was freed or moved.",
                                        kWatchCommand, watch.number, watch.expression)) +
               "\n";
    return true;
  });
  return notices;
}

std::string ElementWatches::drop_disarmed(Host& host) {
  if (watches_.empty()) return "";
  const std::vector<Address> starts = host.debugger().write_watchpoints();
  const auto is_missing = [&](Address start) { return std::ranges::count(starts, start) == 0; };
  std::string notices;
  for (Watch& watch : watches_)
    std::erase_if(watch.marks, [&](const Mark& mark) { return is_missing(mark.address); });
  std::erase_if(watches_, [&](const Watch& watch) {
    if (std::ranges::none_of(watch.words, is_missing, &AddressRange::start)) return false;
    notices += fmt::format("{} {} has ended, as its watchpoint was deleted or disabled.\n",
                           kWatchCommand, watch.number);
    return true;
  });
  std::erase_if(armed_, [&](const AddressRange& word) { return is_missing(word.start); });
  return notices;
}

Action ElementWatches::on_event(const Event& event, Host& host) {
  if (event.kind == Event::Kind::kWriter) return {.place = writer_place(host)};
  return on_write(event.pc, host);
}

// A debugger names one watchpoint even if an instruction has met several, so all are compared.
Action ElementWatches::on_write(Address word, Host& host) {
  Action action = Action::notify(drop_ended(host));
  for (Watch& watch : watches_) {
    bool has_changed = false;
    for (size_t i = 0; i < watch.elements.size(); ++i) {
      Element& element = watch.elements[i];
      std::vector<std::byte> now =
          tensor::read_element(host.stop().process().memory(), watch.view, i);
      if (now == element.value) continue;
      const std::string writer = std::abs(element.address - word) < kWidestStore
                                     ? fmt::format("in thread {}", host.selected_thread())
                                     : "perhaps by other code than this";
      action.reasons.emplace_back(
          PackWatchHit{kWatchCommand, watch.number,
                       fmt::format("{} changed from {} to {}, {}.", element.name,
                                   element_text(watch.view.dtype, element.value),
                                   element_text(watch.view.dtype, now), writer)});
      element.value = std::move(now);
      has_changed = true;
    }
    if (has_changed) ++watch.hits;
  }
  return action;
}

void ElementWatches::update(Host& host, bool /*libraries_changed*/) {
  std::vector<AddressRange> wanted = words(true);
  if (std::ranges::equal(wanted, armed_, {}, as_pair, as_pair)) return;
  const Uninterrupted uninterrupted;
  if (!wanted.empty()) guard_.cover_watchpoints(true, host);
  armed_ = std::move(wanted);
  host.debugger().set_write_watchpoints(armed_);
  if (armed_.empty()) guard_.cover_watchpoints(false, host);
}

void ElementWatches::process_ended() {
  watches_.clear();
  guard_.release();
}

}  // namespace pyext::control
