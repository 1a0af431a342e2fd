#include "frontends/dap/stacks.h"

#include <fmt/ranges.h>

#include <filesystem>

#include "frontends/commands/groups.h"
#include "frontends/dap/generated_sources.h"
#include "inspect/stack/library_path.h"
#include "inspect/target/target_files.h"
#include "packs/selected_frame.h"
#include "support/text.h"
#include "support/utf8.h"

namespace pyext::dap {
namespace {

// Frames are read anew for each request, and other threads run during an evaluation.
std::optional<size_t> position_of(const Frame& wanted, const std::vector<Frame>& frames) {
  const auto found = std::ranges::find_if(frames, [&](const Frame& each) {
    if (wanted.python || each.python) {
      return wanted.python && each.python && each.python->address == wanted.python->address &&
             each.python->code->address == wanted.python->code->address;
    }
    return each.sp == wanted.sp && each.site->function == wanted.site->function &&
           each.site->inlined == wanted.site->inlined;
  });
  if (found == frames.end()) return std::nullopt;
  return static_cast<size_t>(found - frames.begin());
}

// The debugger needs the symbols of each library through which it unwinds.
void select_native_frame(SelectedFrame& selected, size_t position, Context& context) {
  control::LazySymbols* lazy = context.controller().lazy_symbols();
  const auto inner = std::span(selected.frames()).first(position + 1);
  const bool has_variables = inner.back().site->line != 0;
  if (lazy && has_variables) lazy->for_frames(inner, context.host());
  if (!selected.select(position) && has_variables)
    throw Error("the debugger cannot find this frame, so its variables cannot be read.");
}

// Empty if the editor has no such file.
std::string editor_path(const Site& site, Target& target, const SourceMap& sources) {
  std::error_code ignored;
  std::string path = site.file;
  if (!path.starts_with('/') && !site.generated_file.empty())
    return find_original_file(path, sources.to_editor(site.generated_file));
  if (!path.starts_with('/')) {  // It starts from the process's own folder.
    if (const std::optional<File> file = target.files().open(path))
      path = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file->descriptor()),
                                           ignored);
  }
  path = sources.to_editor(path);
  const bool is_usable = path.starts_with('/') && is_valid_utf8(path) &&
                         std::filesystem::is_regular_file(path, ignored);
  return is_usable ? path : "";
}

std::string name_of(const Site& site, bool has_source) {
  std::string name = site.function;
  if (site.null_call) name = "(a call to a null pointer)";
  if (site.signal_trampoline) name = "(a signal handler was called)";
  if (name.empty()) name = site.module.empty() ? "??" : fmt::format("{:#x}", site.offset);
  if (site.inlined) name += " (inlined)";
  for (const Annotation& each : site.annotations) name += fmt::format(" [{}]", each.text);
  if (has_source) return name;
  if (!site.file.empty()) return fmt::format("{} ({}:{})", name, base_name(site.file), site.line);
  return site.module.empty() ? name : fmt::format("{} ({})", name, base_name(site.module));
}

}  // namespace

StackRequest Stacks::request_for(int tid) const {
  return {tid, detail_for(shows_glue_), false};
}

std::span<const Stacks::Row> Stacks::rows_of(int tid) {
  if (!threads_.contains(tid)) {
    services_.driver.select_thread(tid);
    services_.with_context([&](Context& context) {
      StackRequest request = request_for(tid);
      ProcessStacks stacks = context.stop().read_stacks(request);
      if (stacks.threads.empty()) throw Error("thread {} has ended.", tid);
      if (std::ranges::none_of(stacks.threads[0].frames, is_python)) {
        request.look_at_others = true;  // for the thread that it works for
        request.suspended = Suspended::kNone;
        stacks = context.stop().read_stacks(request);
      }
      extend_backtrace(context, stacks, request.detail, std::nullopt);
      const size_t first = rows_.size();
      add_rows(tid, stacks.threads.at(0), context.stop());
      if (!shows_glue_ && tid != led_thread_) dim_inner_libraries(std::span(rows_).subspan(first));
      threads_[tid] = {first, rows_.size() - first};
    });
  }
  const auto [first, count] = threads_[tid];
  return std::span(rows_).subspan(first, count);
}

// An editor opens the innermost frame that is not dimmed, which should be the user's own.
void Stacks::dim_inner_libraries(std::span<Row> rows) {
  const auto own = std::ranges::find_if(rows, [](const Row& each) {
    const bool is_system_header =
        each.path.starts_with("/usr/include/") || contains(each.path, "/include/c++/");
    return !each.path.empty() && !library_path(each.path) && !is_system_header;
  });
  if (own == rows.end()) return;
  for (Row& each : std::span(rows.begin(), own)) each.is_dimmed = true;
}

void Stacks::add_rows(int tid, const ThreadStack& thread, Stop& stop) {
  const auto add_label = [&](std::string text) {
    rows_.push_back({.tid = thread.tid, .label = std::move(text)});
  };
  if (const std::optional<DeviceStack>& device = thread.device) {
    int level = 0;
    for (const Frame& frame : device->frames) {
      find_source(rows_.emplace_back(Row{.tid = tid, .frame = frame, .device_level = level++}),
                  stop);
    }
    std::string label = "on the GPU, in a thread that has exited";
    if (!device->frames.empty()) {
      label = fmt::format("on the GPU, in block ({}), thread ({})", fmt::join(device->block, ", "),
                          fmt::join(device->thread, ", "));
    }
    add_label(device->exception.empty() ? label : label + ": " + device->exception);
  }
  add_frames(thread.tid, thread.frames, stop);
  if (const std::optional<Caller>& caller = thread.caller) {
    add_label(fmt::format("{} of thread {}{}", caller->call,
                          thread_label(caller->tid, caller->name),
                          caller->is_guess ? " (a guess)" : ""));
    add_frames(caller->tid, caller->frames, stop);
  }
  for (const std::string& note : thread.notes) add_label(note);
}

void Stacks::add_frames(int tid, std::span<const Frame> frames, Stop& stop) {
  const auto innermost_python = std::ranges::find_if(frames, is_python);
  const bool is_all_glue = std::ranges::all_of(frames, &Frame::folded);
  for (auto frame = frames.begin(); frame != frames.end(); ++frame) {
    if (frame->recovery == Recovery::kAfterGap)
      rows_.push_back({.tid = tid, .label = "frames may be missing here"});
    if (frame->site->file == kAgentFile) continue;
    const bool is_wrapper = frame->python ? !frame->site->glue.empty() : frame->is_wrapper;
    const bool is_glue = frame->folded || (is_wrapper && frame != innermost_python);
    if (is_glue && !shows_glue_ && !is_all_glue) continue;
    find_source(rows_.emplace_back(Row{.tid = tid, .frame = *frame, .is_dimmed = is_glue}), stop);
  }
}

// An editor opens the file of the innermost frame, and complains if that is not there.
void Stacks::find_source(Row& row, Stop& stop) {
  constexpr size_t kMostKeptLines = 50'000;
  const Site& site = *row.frame.site;
  if (site.file.empty() || site.line <= 0) return;
  const auto [known, is_new] = paths_.try_emplace({row.tid, site.file});
  if (is_new) known->second = editor_path(site, stop.process().target(), services_.sources);
  row.path = known->second;
  if (!row.path.empty() || !row.frame.python) return;
  const std::vector<std::string> lines =
      stop.values().kept_source(*row.frame.python->code, 0, kMostKeptLines);
  if (lines.empty()) return;
  const std::string text = fmt::format("{}\n", fmt::join(lines, "\n"));
  auto same = std::ranges::find(kept_sources_, text);
  if (same == kept_sources_.end()) same = kept_sources_.insert(same, text);
  row.kept_source = static_cast<int>(same - kept_sources_.begin()) + 1;
}

Json Stacks::describe(const Row& row) const {
  Json described{{"id", first_id_ + (&row - rows_.data())}, {"line", 0}, {"column", 0}};
  if (!row.frame.site) {
    described.update({{"name", printable(row.label)}, {"presentationHint", "label"}});
    return described;
  }
  const Site& site = *row.frame.site;
  const bool has_source = !row.path.empty() || row.kept_source != 0;
  described["name"] =
      printable(name_of(site, has_source)) + (row.frame.guessed ? " (a guess)" : "");
  described["presentationHint"] = row.is_dimmed || !has_source ? "subtle" : "normal";
  if (!has_source) return described;
  Json source{{"name", printable(base_name(site.file))}};
  if (row.path.empty()) {
    source["sourceReference"] = row.kept_source;
  } else {
    source["path"] = row.path;
  }
  if (row.is_dimmed) source["presentationHint"] = "deemphasize";
  described.update({{"source", source},
                    {"line", services_.sources.editor_line(site.line)},
                    {"column", services_.sources.first_column()}});
  return described;
}

Json Stacks::stack_trace(const Json& arguments) {
  const size_t start = optional_argument<size_t>(arguments, "startFrame").value_or(0);
  const size_t levels = optional_argument<size_t>(arguments, "levels").value_or(0);
  const std::span<const Row> all = rows_of(argument<int>(arguments, "threadId"));
  std::span<const Row> page = all.subspan(std::min(start, all.size()));
  if (levels != 0) page = page.first(std::min(levels, page.size()));
  Json frames = Json::array();
  for (const Row& each : page) frames.push_back(describe(each));
  return {{"stackFrames", frames}, {"totalFrames", all.size()}};
}

Json Stacks::source(const Json& arguments) {
  const auto reference = argument<size_t>(arguments, "sourceReference");
  if (reference == 0 || reference > kept_sources_.size())
    throw Error(
        "the program has no text for this source. If it was built elsewhere, set "
        "\"sourceFileMap\".");
  return {{"content", kept_sources_[reference - 1]}, {"mimeType", "text/x-python"}};
}

int Stacks::top_frame(int tid) {
  const std::span<const Row> rows = rows_of(tid);
  if (rows.empty()) throw Error("the stack of thread {} cannot be read.", tid);
  const auto found = std::ranges::find_if(rows, [](const Row& each) {
    return !each.is_dimmed && (!each.path.empty() || each.frame.python);
  });
  return first_id_ +
         static_cast<int>(&*(found == rows.end() ? rows.begin() : found) - rows_.data());
}

const Stacks::Row& Stacks::row(int id) const {
  if (id < first_id_ || static_cast<size_t>(id - first_id_) >= rows_.size())
    throw Error("there is no frame {} at this stop.", id);
  return rows_[static_cast<size_t>(id - first_id_)];
}

void Stacks::in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) {
  const Row chosen = row(frame);
  if (!chosen.frame.site) throw Error("this line of the call stack is no frame.");
  services_.driver.select_thread(chosen.tid);
  if (chosen.frame.site->kind == FrameKind::kDevice) {
    services_.driver.select_device_frame(chosen.device_level);
    services_.with_context([&](Context& context) { work(context, chosen.frame); });
    return;
  }
  services_.with_context([&](Context& context) {
    SelectedFrame selected(context, request_for(chosen.tid));
    const std::optional<size_t> position = position_of(chosen.frame, selected.frames());
    if (!position)
      throw Error("this frame has returned, while code was evaluated in another thread.");
    const Frame& found = selected.frames()[*position];
    if (found.python) {
      context.selection() = {chosen.tid, found.python->address,
                             context.debugger()->selected_frame()};
    } else {
      select_native_frame(selected, *position, context);
    }
    work(context, found);
  });
}

void Stacks::forget(int led_thread) {
  led_thread_ = led_thread;
  constexpr int kLargestId = 1 << 30;
  first_id_ = ((first_id_ + static_cast<int>(rows_.size())) % kLargestId) + 1;
  rows_.clear();
  threads_.clear();
  paths_.clear();
}

}  // namespace pyext::dap
