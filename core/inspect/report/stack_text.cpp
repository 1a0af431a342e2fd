#include "inspect/report/stack_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/report/paths.h"
#include "inspect/report/suspended_text.h"
#include "inspect/stack/outline.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kThreadsNamed = 6;
constexpr size_t kFunctionsNamed = 5;
constexpr size_t kLongestSource = 160;
constexpr size_t kLongestCommand = 120;

using Group = std::vector<const ThreadStack*>;

std::string describe(const Crash& crash) {
  const std::string name = signal_name(crash.signal);
  return crash.address ? fmt::format("{} at address {}", name, hex(*crash.address)) : name;
}

std::string describe(const Death& death) {
  if (death.status) return fmt::format("exit status {}", *death.status);
  return signal_name(death.signal) + (death.out_of_memory ? " from the OOM killer" : "");
}

std::string describe(const Row& row) {
  const std::vector<std::string> names(row.names.begin(), row.names.end());
  if (row.kind == Row::Kind::kGap) return "… a gap: native frames may be missing here";
  if (row.kind == Row::Kind::kFold) {
    return fmt::format("… {} of {}", count_of(row.count, "frame"), list_of(names));
  }
  if (row.kind == Row::Kind::kRecursion) {
    return fmt::format("… {} of recursion through {}", count_of(row.count, "more frame"),
                       list_some(names, kFunctionsNamed));
  }
  const std::string times = count_of(row.count, "more time");
  return row.period == 1 ? fmt::format("… the frame above repeats {}", times)
                         : fmt::format("… the {} frames above repeat {}", row.period, times);
}

std::string source_text(const Site& site) {
  return Style::plain(shortened(site.source, kLongestSource));
}

// What the two forms of report share.
class Writer {
 public:
  Writer(const ProcessStacks& process, const TextOptions& options)
      : process_(process), options_(options), style_(options.style), paths_(process) {}

  template <class WriteStack, class WriteCaller>
  std::string write(WriteStack write_frames, WriteCaller write_caller) {
    const auto write_stack = [&](const std::string& heading, const Stack& stack) {
      line(heading);
      (this->*write_frames)(stack);
      for (const std::string& note : stack.notes) line(style_.warning(note));
      if (const std::optional<Caller>& caller = stack.caller) {
        line(style_.heading(fmt::format("It works for {} in thread {}{}:", caller->call,
                                        thread_label(caller->tid, caller->name),
                                        caller->is_guess ? " [a guess]" : "")));
        (this->*write_caller)(caller->frames);
      }
    };
    if (options_.process_heading) line(style_.heading(process_heading()));
    out_ += findings_as_text(process_.findings, style_);
    for (const std::string& note : process_.notes) line(style_.warning(note));
    SuspendedGroups suspended(process_.suspended, options_.full);
    const auto write_suspended = [&](const std::vector<SuspendedGroup>& some) {
      for (const SuspendedGroup& group : some) {
        line("");
        write_stack(suspended_heading(group, style_), *group.front());
      }
    };
    for (const Group& group : groups()) {
      if (!out_.empty()) line("");
      if (const std::optional<DeviceStack>& device = group.front()->device)
        device_stack(*device, !group.front()->frames.empty());
      // A GPU's dump that is read alone has no thread of the host.
      if (const ThreadStack& first = *group.front();
          !first.device || first.tid != 0 || !first.frames.empty())
        write_stack(thread_heading(group), first);
      for (const ThreadStack* thread : group) write_suspended(suspended.take(thread->tid));
    }
    write_suspended(suspended.take_rest());
    if (variables_left_out_) {
      line("");
      line(style_.faint(
          "To see the variables of the libraries' frames too, add --full or --keep PATTERN."));
    }
    return std::move(out_);
  }

  void merged_stack(const Stack& stack) {
    const std::span<const Frame> frames = stack.frames;
    const auto placed = frames.first(frames.size() - stack.unplaced);
    const auto numbered = [&](std::span<const Frame> some) {
      return options_.full ? some.size()
                           : static_cast<size_t>(std::ranges::count(some, false, &Frame::folded));
    };
    number_width_ = std::max<size_t>(std::to_string(numbered(frames)).size(), 2);
    source_shown_ = false;
    merged_rows(outline(placed, 0));
    if (stack.unplaced == 0) return;
    if (!placed.empty()) {
      line(style_.warning(fmt::format(
          "Python frames that cannot be placed among those above, as {}:", stack.why_unplaced)));
    }
    merged_rows(outline(frames.last(stack.unplaced), numbered(placed)));
  }

  // Without numbers, as those belong to the other thread.
  void merged_caller(const std::vector<Frame>& frames) { merged_rows(outline(frames, 0), false); }

  std::string one_frame(size_t position) {
    const auto frames = std::span(process_.threads.front().frames);
    number_width_ = 2;
    merged_rows({full_outline(frames.subspan(position, 1), frames[position].number).back()});
    return std::move(out_);
  }

  void traceback(const Stack& stack) {
    std::vector<Frame> frames;
    std::ranges::copy_if(stack.frames, std::back_inserter(frames), is_python);
    line(frames.empty() ? "No Python frames. py-native-bt shows the native ones."
                        : "Traceback (most recent call first):");
    traceback_rows(frames);
  }

  void traceback_rows(const std::vector<Frame>& frames) {
    for (const Row& row : outline(frames, 0)) {
      if (!row.frame) {
        line("  " + style_.faint(describe(row)));
        continue;
      }
      const Site& site = *row.frame->site;
      line(fmt::format("  File \"{}\", line {}, in {}{}", style_.file(site.file),
                       site.line != 0 ? std::to_string(site.line) : "?",
                       style_.function(site.function), annotations(site)));
      if (!site.source.empty()) line("    " + source_text(site));
      locals(*row.frame, "      ");
    }
  }

 private:
  void line(std::string_view text) {
    check_interrupt();
    out_.append(text).push_back('\n');
  }

  std::vector<Row> outline(std::span<const Frame> frames, size_t first_number) const {
    return options_.full ? full_outline(frames, first_number)
                         : short_outline(frames, options_.folding);
  }

  void device_stack(const DeviceStack& device, bool has_host_frames) {
    const std::string heading =
        style_.heading(device.frames.empty() ? "A GPU thread that has exited"
                                             : fmt::format("GPU block ({}), thread ({})",
                                                           fmt::join(device.block, ","),
                                                           fmt::join(device.thread, ",")));
    line(device.exception.empty() ? heading : heading + ": " + style_.alarm(device.exception));
    const auto place = [&](const Site& site) {
      return style_.function(site.function.empty() ? "??" : site.function) + location(site);
    };
    const Site* top = device.frames.empty() ? nullptr : device.frames[0].site.get();
    const Site* fault = device.fault.get();
    if (fault && (!top || top->function != fault->function || top->line != fault->line))
      line(fmt::format("The instruction that faulted is in {}.", place(*fault)));
    for (const Frame& frame : device.frames)
      line(fmt::format("#{:<2} GPU {}", frame.number, place(*frame.site)));
    for (const std::string& note : device.notes) line(style_.warning(note));
    if (!has_host_frames) return;
    if (device.host_is_in_launch) {
      line("The host, which still waits in the launch:");
    } else if (device.launch == 0) {
      line(
          style_.warning("The host as it is now, which may be past the launch. "
                         "`break-on-launch --log` records launches."));
    } else {
      line(fmt::format("The host as it was at launch {}{}:", device.launch,
                       device.other_launches.empty() ? "" : " [a guess]"));
    }
  }

  // That thread is the first of all.
  std::vector<Group> with_dying_thread_alone(std::vector<Group> groups) const {
    if (!process_.death || groups.empty() || groups[0].size() == 1) return groups;
    groups.insert(groups.begin(), {groups[0].front()});
    groups[1].erase(groups[1].begin());
    return groups;
  }

  // Those come first.
  static std::vector<Group> with_device_threads_alone(std::vector<Group> groups) {
    std::vector<Group> alone;
    for (Group& group : groups) {
      std::erase_if(group, [&](const ThreadStack* thread) {
        if (thread->device) alone.push_back({thread});
        return thread->device.has_value();
      });
    }
    std::erase_if(groups, [](const Group& group) { return group.empty(); });
    groups.insert(groups.begin(), alone.begin(), alone.end());
    return groups;
  }

  std::vector<Group> groups() const {
    if (!options_.full)
      return with_device_threads_alone(with_dying_thread_alone(group_threads(process_)));
    std::vector<Group> singles;
    singles.reserve(process_.threads.size());
    for (const ThreadStack& thread : process_.threads) singles.push_back({&thread});
    return singles;
  }

  std::string process_heading() const {
    std::string python = "Python " + process_.python_version;
    if (process_.free_threaded) python += " (free-threaded)";
    if (process_.python_version.empty()) python = "no Python found";
    const JobRole& role = process_.role;
    std::string heading = fmt::format("Process {}: {}, {}", process_.pid, python,
                                      count_of(process_.threads.size(), "thread"));
    if (role.rank) heading += fmt::format(", rank {}", *role.rank);
    if (!role.collective.empty()) heading += ", in " + collective_text(role);
    return process_.command.empty()
               ? heading
               : fmt::format("{}, {}", heading, command_text(process_, kLongestCommand));
  }

  std::string thread_heading(const Group& group) const {
    std::vector<std::string> labels;
    for (const ThreadStack* thread : group)
      labels.push_back(thread_label(thread->tid, thread->name));
    const bool one = group.size() == 1;
    const std::string heading =
        style_.heading(one ? "Thread " + labels[0]
                           : fmt::format("{} ({})", count_of(group.size(), "thread"),
                                         list_some(labels, kThreadsNamed)));
    const ThreadStack& thread = *group.front();
    std::vector<std::string> facts;
    if (process_.crash && process_.crash->tid == thread.tid) {
      facts.push_back(style_.alarm(describe(*process_.crash)));
    }
    if (process_.death && process_.death->tid == thread.tid)
      facts.push_back(style_.alarm(describe(*process_.death)));
    if (thread.gil == GilUse::kHolds) facts.emplace_back(one ? "holds the GIL" : "hold a GIL");
    if (thread.gil == GilUse::kWaits)
      facts.emplace_back(one ? "waits for the GIL" : "wait for the GIL");
    if (thread.collecting) facts.emplace_back("collecting garbage");
    if (thread.has_python_state == false && !process_.python_version.empty()) {
      facts.emplace_back("no Python state");
    }
    return facts.empty() ? heading : fmt::format("{}: {}", heading, fmt::join(facts, ", "));
  }

  void merged_rows(const std::vector<Row>& rows, bool numbered = true) {
    const std::string indent(number_width_ + 6, ' ');
    for (const Row& row : rows) {
      if (!row.frame) {
        line(indent + style_.faint(describe(row)));
        continue;
      }
      const Site& site = *row.frame->site;
      const bool python = site.kind == FrameKind::kPython;
      line(fmt::format(
          "{:<{}} {}",
          numbered && (options_.full || !row.frame->folded) ? fmt::format("#{}", row.number) : "",
          number_width_ + 1, python ? python_frame(site) : native_frame(*row.frame)));
      // Library code gets no source line, so that the user's own stands out.
      if (!site.source.empty() &&
          (options_.full || !std::exchange(source_shown_, true) || !library_path(site.file))) {
        line(indent + "  " + source_text(site));
      }
      if (row.shows_variables) locals(*row.frame, indent + "    ");
      variables_left_out_ = variables_left_out_ || (!row.shows_variables && row.frame->locals);
    }
  }

  void locals(const Frame& frame, const std::string& indent) {
    if (!frame.locals) return;
    for (const auto& [name, value, tensor] : *frame.locals) {
      line(fmt::format("{}{} = {}", indent, style_.variable(name), Style::plain(value)));
    }
  }

  std::string location(const Site& site) const {
    if (site.file.empty()) return "";
    const std::string file = style_.file(options_.full ? site.file : paths_.of(site));
    return site.line != 0 ? fmt::format(" at {}:{}", file, site.line) : " at " + file;
  }

  std::string annotations(const Site& site) const {
    std::string text;
    for (const Annotation& each : site.annotations)
      text += " " + style_.variable("[" + each.text + "]");
    return text;
  }

  std::string python_frame(const Site& site) const {
    std::string text = "Py  ";
    text += library_path(site.file) ? style_.function(site.function)
                                    : style_.own_function(site.function);
    text += location(site);
    text += annotations(site);
    if (site.interpreter != 0)
      text += style_.faint(fmt::format(" [interpreter {}]", site.interpreter));
    return text;
  }

  std::string native_frame(const Frame& frame) const {
    const Site& site = *frame.site;
    std::string text = "C++ ";
    if (options_.full) text += style_.faint(fmt::format("{:#014x} ", frame.pc.value()));
    text += style_.function(site.function.empty() ? "??" : site.function) + location(site);
    if (site.signal_trampoline) return text;

    std::string place(base_name(site.module));
    if (site.module.empty()) {
      place = site.null_call ? "a call through a null pointer" : "no library at " + hex(frame.pc);
    } else if (site.function.empty()) {
      place += fmt::format("+{:#x}", site.offset);
    }
    text += style_.faint(fmt::format(" ({})", site.inlined ? "inlined" : place));
    text += annotations(site);
    if (frame.guessed) text += style_.warning(" [a guess]");
    if (options_.full && !frame.guessed && frame.recovery == Recovery::kByCode)
      text += style_.faint(" [recovered]");
    return text;
  }

  const ProcessStacks& process_;
  const TextOptions& options_;
  const Style& style_;
  ShortPaths paths_;
  std::string out_;
  size_t number_width_ = 0;
  bool source_shown_ = false;
  bool variables_left_out_ = false;
};

}  // namespace

const ProcessGroup* awaited_group(const JobRole& role) {
  if (!role.state || role.group.empty()) return nullptr;
  const auto found = std::ranges::find(role.state->groups, role.group, &ProcessGroup::name);
  return found == role.state->groups.end() ? nullptr : &*found;
}

std::string process_group_text(const JobRole& role) {
  const ProcessGroup* group = awaited_group(role);
  if (role.group.empty() || (group && group->is_default)) return "";
  return group ? group_label(role.group, group->description, group->members)
               : group_label(role.group, "", {});
}

std::string collective_text(const JobRole& role) {
  std::string text = role.collective;
  if (role.sequence) text += fmt::format(" #{}", *role.sequence);
  const std::string group = process_group_text(role);
  return group.empty() ? text : text + " of " + group;
}

std::string command_text(const ProcessStacks& process, size_t limit) {
  std::vector<std::string> words = process.command;
  if (!words.empty() && !contains(words[0], " ")) words[0] = std::string(base_name(words[0]));
  return fmt::format("`{}`", shortened(fmt::to_string(fmt::join(words, " ")), limit));
}

std::string findings_as_text(const std::vector<Finding>& findings, const Style& style) {
  std::string text;
  for (const Finding& finding : findings) {
    const std::string message = finding.message();
    for (const std::string_view line : split(message, '\n')) {
      // A further line may be the target's own text, and must not pass for one of the report.
      const bool indent = line.data() != message.data() && !line.starts_with("  ");
      text += (indent ? "  " : "") + style.alarm(line) + "\n";
    }
  }
  return text;
}

std::string stacks_as_text(const ProcessStacks& process, const TextOptions& options) {
  return Writer(process, options).write(&Writer::merged_stack, &Writer::merged_caller);
}

std::string frame_as_text(const ProcessStacks& process, size_t position, const Style& style) {
  const TextOptions options{style};
  return Writer(process, options).one_frame(position);
}

std::string tracebacks_as_text(const ProcessStacks& process, TextOptions options) {
  options.folding.keeps_wrappers = true;
  return Writer(process, options).write(&Writer::traceback, &Writer::traceback_rows);
}

}  // namespace pyext
