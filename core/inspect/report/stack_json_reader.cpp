#include "inspect/report/stack_json_reader.h"

#include <algorithm>
#include <map>

#include "inspect/report/collectives_json.h"
#include "inspect/report/json_fields.h"
#include "inspect/report/stack_json.h"
#include "support/digest.h"
#include "support/text.h"

namespace pyext {
namespace {

using namespace json;

constexpr size_t kMostSharedFrames = 50'000;

std::vector<std::string> notes_of(const Node& object) {
  return list_at<std::string>(object, "notes");
}

Address address_at(const Node& object, const char* key) {
  return Address(parse_unsigned(get<std::string_view>(object, key).value_or(""), 16).value_or(0));
}

// [7, 0, 0], or "(7,0,0)" as cuda-gdb prints it.
std::array<uint32_t, 3> coordinates_at(const Node& object, const char* key) {
  const Node* value = find(object, key);
  if (!value) reject(object, key);
  std::vector<uint32_t> numbers =
      value->as<std::vector<uint32_t>>().value_or(std::vector<uint32_t>());
  const std::string_view text = trim(value->as<std::string_view>().value_or(""));
  if (text.size() > 2 && (text.starts_with('(') || text.starts_with('['))) {
    for (const std::string_view part : split(text.substr(1, text.size() - 2), ',')) {
      const auto number = parse_unsigned(trim(part));
      if (!number || *number > UINT32_MAX) reject(object, key);
      numbers.push_back(static_cast<uint32_t>(*number));
    }
  }
  if (numbers.size() != 3) reject(object, key);
  return {numbers[0], numbers[1], numbers[2]};
}

// The members of an object whose values are all strings, as pairs of key and value.
template <class Pair>
std::vector<Pair> texts_at(const Node& object, const char* key) {
  std::vector<Pair> pairs;
  const Node* texts = object_at(object, key);
  if (!texts) return pairs;
  for (const Node& each : *texts) {
    std::optional<std::string> text = each.as<std::string>();
    if (!text) reject(object, key);
    pairs.push_back({std::string(each.key()), std::move(*text)});
  }
  return pairs;
}

FrameKind kind_of(const Node& frame) {
  const std::string kind = text_at(frame, "kind");
  if (kind == "python") return FrameKind::kPython;
  return kind == "device" ? FrameKind::kDevice : FrameKind::kNative;
}

Annotations annotations_of(const Node& frame) {
  Annotations annotations;
  for (const char* key : kAnnotationKeys) {
    if (std::string text = text_at(frame, key); !text.empty())
      annotations.push_back({key, std::move(text)});
  }
  std::vector<Annotation> others = texts_at<Annotation>(frame, "annotations");
  std::ranges::sort(others);
  std::ranges::move(others, std::back_inserter(annotations));
  return annotations;
}

void number_frames(std::vector<Frame>& frames) {
  size_t number = 0;
  for (Frame& frame : frames) frame.number = frame.folded ? number : number++;
}

// The report has the device's frames and the host's in one list.
void split_off_device(const Node& object, ThreadStack& thread) {
  const auto is_device = [](const Frame& frame) { return frame.site->kind == FrameKind::kDevice; };
  const Node* device = find(object, "device");
  if (!device) {
    if (std::ranges::any_of(thread.frames, is_device)) reject(object, "device");
    return;
  }
  DeviceStack stack;
  std::ranges::copy_if(thread.frames, std::back_inserter(stack.frames), is_device);
  stack.exception = get<std::string>(*device, "exception").value_or("");
  if (!stack.frames.empty() || stack.exception.empty()) {
    stack.block = coordinates_at(*device, "block");
    stack.thread = coordinates_at(*device, "thread");
  }
  stack.launch = get<uint64_t>(*device, "launch").value_or(0);
  stack.other_launches = list_at<uint64_t>(*device, "other_launches");
  stack.host_is_in_launch = get<bool>(*device, "in_launch").value_or(false);
  stack.notes = list_at<std::string>(*device, "notes");
  if (const Node* fault = find(*device, "fault")) {
    stack.fault = std::make_shared<const Site>(
        Site{.kind = FrameKind::kDevice,
             .function = get<std::string>(*fault, "function").value_or(""),
             .file = get<std::string>(*fault, "file").value_or(""),
             .line = get<int>(*fault, "line").value_or(0)});
  }
  std::erase_if(thread.frames, is_device);
  number_frames(stack.frames);
  thread.device = std::move(stack);
}

// The report gives the reason only as the thread's last note.
void read_unplaced(const Node& object, ThreadStack& thread) {
  thread.unplaced = get<size_t>(object, "unplaced").value_or(0);
  if (thread.unplaced > thread.frames.size()) reject(object, "unplaced");
  if (thread.unplaced == 0) return;
  std::string start = unplaced_note("");
  start.pop_back();
  thread.why_unplaced = "the report gives them no place";
  if (thread.notes.empty() || !thread.notes.back().starts_with(start)) return;
  thread.why_unplaced = thread.notes.back().substr(start.size());
  if (thread.why_unplaced.ends_with('.')) thread.why_unplaced.pop_back();
  thread.notes.pop_back();
}

Awaited read_awaited(const Node& stack) {
  const Node* object = find(stack, "waits_for");
  if (!object) return {};
  Awaited awaited{text_at(*object, "kind"), text_at(*object, "text"), {}};
  for (const Node& each : array_at(*object, "tasks"))
    awaited.others.push_back({address_at(each, "id"), text_at(each, "name")});
  return awaited;
}

Death read_death(const Node& object) {
  const std::string signal = text_at(object, "signal");
  return {get<int>(object, "tid").value_or(0), signal.empty() ? 0 : signal_number(signal),
          get<int>(object, "status"),          get<int>(object, "sender").value_or(0),
          text_at(object, "sender_name"),      flag_at(object, "out_of_memory")};
}

std::map<std::string, Finding::Fact> read_facts(const Node& finding) {
  std::map<std::string, Finding::Fact> facts;
  const Node* object = find(finding, "facts");
  if (!object || !object->is_object()) return facts;
  for (const Node& each : *object) {
    const std::string name(each.key());
    if (const auto number = each.as<int64_t>()) facts[name] = *number;
    if (auto text = each.as<std::string>()) facts[name] = std::move(*text);
  }
  return facts;
}

// The report has no key for the cause, which is what the message has before its other parts.
Finding read_finding(const Node& object) {
  Finding finding{.kind = text_at(object, "kind"),
                  .tids = list_at<int>(object, "tids"),
                  .facts = read_facts(object),
                  .pids = list_at<int>(object, "pids")};
  Finding parted = finding;
  parted.evidence = list_at<std::string>(object, "evidence");
  parted.remedy = text_at(object, "remedy");
  parted.is_guess = flag_at(object, "guess");
  const std::string rest = parted.message();
  finding.cause = text_at(object, "message");
  if (!finding.cause.ends_with(rest)) return finding;
  parted.cause = finding.cause.substr(0, finding.cause.size() - rest.size());
  return parted;
}

Suspension read_suspension(const Node& process) {
  const auto* name = std::ranges::find(kSuspensionNames, text_at(process, "suspension"));
  if (name == kSuspensionNames.end()) reject(process, "suspension");
  return static_cast<Suspension>(name - kSuspensionNames.begin());
}

class ProcessReader {
 public:
  explicit ProcessReader(SharedParts& shared) : shared_(shared) {}

  ProcessStacks read(const Node& object) {
    ProcessStacks process{required<int>(object, "pid"), get<std::string>(object, "host"),
                          text_at(object, "python"), flag_at(object, "free_threaded")};
    if (const Node* crash = find(object, "crash")) {
      process.crash = Crash{required<int>(*crash, "tid"), signal_number(text_at(*crash, "signal"))};
      if (!text_at(*crash, "address").empty())
        process.crash->address = address_at(*crash, "address");
    }
    if (const Node* death = find(object, "death")) process.death = read_death(*death);
    process.command = list_at<std::string>(object, "command");
    process.notes = notes_of(object);
    if (find(object, "findings")) {
      for (const Node& each : array_at(object, "findings"))
        process.findings.push_back(read_finding(each));
    }
    process.role = role_from_json(object);
    process.parent = get<int>(object, "parent").value_or(0);
    process.time = get<double>(object, "time");
    process.suspension = read_suspension(object);
    for (const Node& thread : array_at(object, "threads"))
      process.threads.push_back(read_thread(thread));
    name_callers(process.threads);
    if (find(object, "suspended")) {
      for (const Node& each : array_at(object, "suspended"))
        process.suspended.push_back(read_suspended(each));
    }
    return process;
  }

 private:
  // An older report does not repeat the name.
  static void name_callers(std::vector<ThreadStack>& threads) {
    std::map<int, std::string_view> names;
    for (const ThreadStack& thread : threads) names[thread.tid] = thread.name;
    for (ThreadStack& thread : threads) {
      if (thread.caller && thread.caller->name.empty())
        thread.caller->name = names[thread.caller->tid];
    }
  }

  ThreadStack read_thread(const Node& object) {
    ThreadStack thread{{},
                       get<int>(object, "tid").value_or(0),
                       text_at(object, "name"),
                       get<bool>(object, "python_state")};
    const std::string gil = text_at(object, "gil");
    if (!gil.empty()) thread.gil = GilUse::kNone;
    if (gil == "holds" || gil == "waits")
      thread.gil = gil == "holds" ? GilUse::kHolds : GilUse::kWaits;
    thread.collecting = flag_at(object, "collecting");
    thread.notes = notes_of(object);
    thread.frames = read_frames(object);
    split_off_device(object, thread);
    number_frames(thread.frames);
    read_unplaced(object, thread);
    thread.caller = read_caller(object);
    return thread;
  }

  SuspendedStack read_suspended(const Node& object) {
    SuspendedStack stack{
        {.frames = read_frames(object), .notes = notes_of(object), .caller = read_caller(object)},
        text_at(object, "kind"),
        text_at(object, "name"),
        get<int>(object, "tid").value_or(0),
        address_at(object, "id"),
        read_awaited(object)};
    number_frames(stack.frames);
    return stack;
  }

  std::optional<Caller> read_caller(const Node& stack) {
    const Node* object = find(stack, "caller");
    if (!object) return std::nullopt;
    Caller caller{required<int>(*object, "tid"), text_at(*object, "name"),
                  word(text_at(*object, "call")), read_frames(*object), flag_at(*object, "guess")};
    number_frames(caller.frames);
    return caller;
  }

  std::vector<Frame> read_frames(const Node& owner) {
    std::vector<Frame> frames;
    for (const Node& object : array_at(owner, "frames")) {
      if (!object.is_object()) reject(owner, "frames");
      Frame& frame = frames.emplace_back(shared_frame(object));
      frame.pc = address_at(object, "pc");
      frame.sp = address_at(object, "sp");
      if (find(object, "locals")) {
        frame.locals = std::make_shared<const std::vector<ShownVariable>>(
            texts_at<ShownVariable>(object, "locals"));
      }
    }
    return frames;
  }

  // The ranks of a job have the same frames at other addresses.
  const Frame& shared_frame(const Node& object) {
    uint64_t digest = 0;
    for (const Node& each : object) {
      const std::string_view key = each.key();
      const bool is_null_pc = key == "pc" && each.as<std::string_view>() == "0x0";
      if (is_null_pc || (key != "pc" && key != "sp" && key != "locals"))
        digest += each.member_digest();
    }
    if (const auto known = shared_.frames.find(digest); known != shared_.frames.end())
      return known->second;
    Frame frame{.site = site_of(object),
                .folded = flag_at(object, "folded"),
                .guessed = flag_at(object, "guessed"),
                .is_wrapper = flag_at(object, "wrapper")};
    if (flag_at(object, "recovered")) frame.recovery = Recovery::kByCode;
    if (flag_at(object, "after_gap")) frame.recovery = Recovery::kAfterGap;
    return shared_.frames[digest] = std::move(frame);
  }

  std::shared_ptr<const Site> site_of(const Node& object) {
    const FrameKind kind = kind_of(object);
    Site site{.kind = kind,
              .function = text_at(object, "function"),
              .file = text_at(object, "file"),
              .line = get<int>(object, "line").value_or(0),
              .annotations = annotations_of(object),
              .source = text_at(object, "source"),
              .interpreter = get<int64_t>(object, "interpreter").value_or(0),
              .symbol = text_at(object, "symbol"),
              .module = text_at(object, "module"),
              .offset = address_at(object, "offset").value(),
              .inlined = flag_at(object, "inlined")};
    site.null_call = get<bool>(object, "null_call").value_or(text_at(object, "pc") == "0x0");
    site.signal_trampoline = site.function == "<signal handler called>";
    site.glue = word(text_at(object, "glue"));
    if (!object.member("glue") && flag_at(object, "folded")) site.glue = kInterpreterGlue;
    auto& shared = shared_.sites[digest_of_text(
        fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{} {} {} {} {} {}", site.function, site.file,
                    site.annotations_key(), site.source, site.symbol, site.module, site.glue,
                    static_cast<int>(kind), site.line, site.interpreter, site.offset, site.inlined,
                    site.null_call))];
    if (!shared) shared = std::make_shared<const Site>(std::move(site));
    return shared;
  }

  std::string_view word(std::string text) { return *shared_.words.insert(std::move(text)).first; }

  SharedParts& shared_;
};

}  // namespace

ProcessStacks process_from_json(const Node& object, SharedParts& shared) {
  // Only between processes, as the frames of one place must share a Site.
  if (shared.frames.size() > kMostSharedFrames) {
    shared.frames.clear();
    shared.sites.clear();
  }
  return ProcessReader(shared).read(object);
}

UnreadableProcess unreadable_from_json(const Node& object) {
  return {required<int>(object, "pid"), get<std::string>(object, "host"), text_at(object, "name"),
          text_at(object, "reason")};
}

}  // namespace pyext
