#include "inspect/report/stack_json.h"

#include <fmt/compile.h>

#include <set>
#include <unordered_map>

#include "inspect/report/collectives_json.h"
#include "inspect/report/crash_signature.h"
#include "inspect/report/json.h"

namespace pyext {
namespace {

using namespace json;

Json locals_json(const Locals& locals) {
  if (!locals) return nullptr;
  Json object = Json::object();
  for (const auto& [name, value, tensor] : *locals) object[name] = value;
  return object;
}

// Many frames share a site, so the text of its keys is made only once.
class FrameWriter {
 public:
  void operator()(std::string& out, const Frame& frame) {
    const Site& site = *frame.site;
    const auto [entry, is_new] = texts_.try_emplace(frame.site);
    if (is_new) entry->second = texts_of(site);
    const SiteTexts& texts = entry->second;
    const auto add_address = [&](std::string_view key, bool is_known, Address value) {
      out += key;
      out += is_known ? fmt::format(FMT_COMPILE("\"{:#x}\""), value.value()) : "null";
    };
    const auto add_flag = [&](std::string_view key, bool value) {
      out += key;
      out += value ? "true" : "false";
    };
    (out += '{') += texts.place;
    add_address(R"(,"pc":)", site.kind != FrameKind::kPython, frame.pc);
    add_address(R"(,"sp":)", site.kind == FrameKind::kNative, frame.sp);
    add_flag(R"(,"inlined":)", site.inlined);
    add_flag(R"(,"folded":)", frame.folded);
    out += R"(,"locals":)";
    out += frame.locals ? dump(locals_json(frame.locals)) : "null";
    (out += ',') += texts.names;
    add_flag(R"(,"wrapper":)", frame.is_wrapper);
    add_flag(R"(,"guessed":)", frame.guessed);
    add_flag(R"(,"recovered":)", frame.recovery == Recovery::kByCode);
    add_flag(R"(,"after_gap":)", frame.recovery == Recovery::kAfterGap);
    ((out += ',') += texts.rest) += '}';
  }

 private:
  // Members of the frame's object, without braces.
  struct SiteTexts {
    std::string place;
    std::string names;
    std::string rest;
  };

  static SiteTexts texts_of(const Site& site) {
    const auto members = [](const Json& object) {
      const std::string text = dump(object);
      return text.substr(1, text.size() - 2);
    };
    Json rest = {{"glue", or_null(site.glue)},
                 {"offset", site.offset == 0 ? Json() : Json(hex(Address(site.offset)))},
                 {"null_call", site.null_call}};
    for (const Annotation& each : site.annotations) {
      if (std::ranges::count(kAnnotationKeys, each.name) == 0)
        rest["annotations"][each.name] = each.text;
    }
    return {members({{"kind",
                      std::array{"python", "native", "device"}.at(static_cast<size_t>(site.kind))},
                     {"function", or_null(site.function)},
                     {"file", or_null(site.file)},
                     {"line", or_null(site.line)},
                     {"module", or_null(site.module)}}),
            members({{"module_path", or_null(site.annotation("module_path"))},
                     {"node", or_null(site.annotation("node"))},
                     {"symbol", or_null(site.symbol)},
                     {"source", or_null(site.source)},
                     {"interpreter",
                      site.kind == FrameKind::kPython ? Json(site.interpreter) : Json()}}),
            members(rest)};
  }

  std::unordered_map<std::shared_ptr<const Site>, SiteTexts> texts_;
};

Json gil_json(std::optional<GilUse> gil) {
  if (!gil) return nullptr;
  if (gil == GilUse::kHolds) return "holds";
  return gil == GilUse::kWaits ? "waits" : "none";
}

void write_caller(std::string& out, const std::optional<Caller>& caller, FrameWriter& write_frame) {
  out.pop_back();
  out += R"(,"caller":)";
  out += dump(caller ? Json{{"tid", caller->tid},
                            {"name", or_null(caller->name)},
                            {"call", caller->call},
                            {"guess", caller->is_guess}}
                     : Json());
  if (caller) add_array(out, "frames", caller->frames, std::ref(write_frame));
  out += '}';
}

Json awaited_json(const Awaited& awaited) {
  if (awaited.kind.empty()) return nullptr;
  Json others = Json::array();
  for (const Awaited::Other& other : awaited.others)
    others.push_back({{"id", hex(other.id)}, {"name", or_null(other.name)}});
  return {{"kind", awaited.kind}, {"text", awaited.text}, {"tasks", std::move(others)}};
}

void write_suspended(std::string& out, const SuspendedStack& stack, FrameWriter& write_frame) {
  out += dump({{"kind", stack.kind},
               {"name", or_null(stack.name)},
               {"tid", or_null(stack.tid)},
               {"id", stack.id ? Json(hex(stack.id)) : Json()},
               {"waits_for", awaited_json(stack.awaited)},
               {"notes", stack.notes}});
  add_array(out, "frames", stack.frames, std::ref(write_frame));
  write_caller(out, stack.caller, write_frame);
}

Json device_json(const DeviceStack& device) {
  Json fault;
  if (const auto& site = device.fault) {
    fault = {{"function", or_null(site->function)},
             {"file", or_null(site->file)},
             {"line", or_null(site->line)}};
  }
  const bool has_exited = device.frames.empty();
  return {{"block", has_exited ? Json() : Json(device.block)},
          {"thread", has_exited ? Json() : Json(device.thread)},
          {"launch", device.launch == 0 ? Json() : Json(device.launch)},
          {"other_launches", device.other_launches},
          {"in_launch", device.host_is_in_launch},
          {"exception", or_null(device.exception)},
          {"fault", std::move(fault)},
          {"notes", device.notes}};
}

void write_thread(std::string& out, const ThreadStack& thread, FrameWriter& write_frame) {
  const std::optional<DeviceStack>& device = thread.device;
  Json notes = thread.notes;
  if (thread.unplaced > 0) notes.push_back(unplaced_note(thread.why_unplaced));
  const Json object = {{"tid", or_null(thread.tid)},
                       {"name", or_null(thread.name)},
                       {"gil", gil_json(thread.gil)},
                       {"collecting", thread.collecting},
                       {"python_state", or_null(thread.has_python_state)},
                       {"unplaced", thread.unplaced},
                       {"device", device ? device_json(*device) : Json()},
                       {"notes", std::move(notes)}};
  out += dump(object);
  std::vector<Frame> both;
  if (device) {
    both = device->frames;
    std::ranges::copy(thread.frames, std::back_inserter(both));
  }
  add_array(out, "frames", device ? both : thread.frames, std::ref(write_frame));
  write_caller(out, thread.caller, write_frame);
}

Json crash_json(const std::optional<Crash>& crash) {
  if (!crash) return nullptr;
  return {{"signal", signal_name(crash->signal)},
          {"address", crash->address ? Json(hex(*crash->address)) : Json()},
          {"tid", crash->tid}};
}

Json fact_json(const Finding::Fact& fact) {
  if (const auto* address = std::get_if<Address>(&fact)) return hex(*address);
  if (const auto* number = std::get_if<int64_t>(&fact)) return *number;
  return std::get<std::string>(fact);
}

Json facts_json(const Finding& finding) {
  Json facts = Json::object();
  for (const auto& [name, fact] : finding.facts) facts[name] = fact_json(fact);
  return facts;
}

Json finding_json(const Finding& finding) {
  Json object = {{"kind", finding.kind},         {"message", finding.message()},
                 {"tids", finding.tids},         {"facts", facts_json(finding)},
                 {"evidence", finding.evidence}, {"remedy", or_null(finding.remedy)},
                 {"guess", finding.is_guess}};
  if (!finding.pids.empty()) object["pids"] = finding.pids;
  return object;
}

Json job_finding_json(const diagnose::RankFinding& each) {
  const Finding& finding = each.finding;
  return {{"kind", finding.kind},
          {"message", finding.message()},
          {"pids", finding.pids},
          {"ranks", each.ranks},
          {"waiting", each.waiting},
          {"hang", each.is_hang},
          {"facts", facts_json(finding)},
          {"evidence", finding.evidence},
          {"remedy", or_null(finding.remedy)},
          {"guess", finding.is_guess}};
}

Json death_json(const std::optional<Death>& death) {
  if (!death) return nullptr;
  return {{"signal", death->signal == 0 ? Json() : Json(signal_name(death->signal))},
          {"status", or_null(death->status)},
          {"tid", death->tid},
          {"sender", or_null(death->sender)},
          {"sender_name", or_null(death->sender_name)},
          {"out_of_memory", death->out_of_memory}};
}

void write_process(std::string& out, const ProcessStacks& process) {
  const JobRole& role = process.role;
  Json findings = Json::array();
  for (const Finding& each : process.findings) findings.push_back(finding_json(each));
  Json object = {
      {"pid", process.pid},
      {"host", or_null(process.host)},
      {"rank", or_null(role.rank)},
      {"world_size", or_null(role.world_size)},
      {"child_of_rank", or_null(role.child_of_rank)},
      {"collective", role.collective.empty() ? Json()
                                             : Json{{"name", role.collective},
                                                    {"sequence", or_null(role.sequence)},
                                                    {"group", or_null(role.group)}}},
      {"python", or_null(process.python_version)},
      {"free_threaded", process.free_threaded},
      {"command", process.command.empty() ? Json() : Json(process.command)},
      {"crash", crash_json(process.crash)},
      {"death", death_json(process.death)},
      {"signature", or_null(std::string_view(crash_signature(process)))},
      {"findings", std::move(findings)},
      {"notes", process.notes},
      {"parent", or_null(process.parent)},
      {"time", or_null(process.time)},
      {"suspension", or_null(kSuspensionNames.at(static_cast<size_t>(process.suspension)))}};
  add_job_keys(object, role);
  out += dump(object);
  // To let the text grow step by step would copy it, and touch twice the memory.
  constexpr size_t kLongFrame = 640;
  size_t room = out.size();
  for (const ThreadStack& thread : process.threads) room += thread.frames.size() * kLongFrame;
  if (room > out.capacity()) out.reserve(std::max(room, 2 * out.size()));
  FrameWriter frames;
  add_array(out, "threads", process.threads,
            [&](std::string& text, const ThreadStack& each) { write_thread(text, each, frames); });
  if (process.suspended.empty()) return;
  add_array(
      out, "suspended", process.suspended,
      [&](std::string& text, const SuspendedStack& each) { write_suspended(text, each, frames); });
}

void write_unreadable(std::string& out, const UnreadableProcess& process) {
  out += dump({{"pid", process.pid},
               {"host", or_null(process.host)},
               {"name", or_null(process.name)},
               {"reason", process.reason}});
}

}  // namespace

std::string unplaced_note(std::string_view why) {
  return fmt::format("Python frames cannot be placed among the native ones, as {}.", why);
}

std::string process_as_json(const ProcessStacks& process) {
  std::string out;
  write_process(out, process);
  return out;
}

void JobFindingsJson::add(const ProcessStacks& process) {
  verdict_.add(process);
  if (process.role.rank) ranks_[{process.host, process.pid}] = *process.role.rank;
  for (const Finding& finding : process.findings) {
    if (!finding.pids.empty()) findings_.emplace_back(process.host, finding);
  }
}

std::string JobFindingsJson::text() const {
  Json list = Json::array();
  for (const diagnose::RankFinding& each : verdict_.findings())
    list.push_back(job_finding_json(each));
  for (const auto& [host, finding] : findings_) {
    std::set<int> ranks;
    for (const int pid : finding.pids) {
      if (const auto rank = ranks_.find({host, pid}); rank != ranks_.end())
        ranks.insert(rank->second);
    }
    list.push_back(
        job_finding_json({finding, {ranks.begin(), ranks.end()}, {}, finding.kind == "deadlock"}));
  }
  return dump(list);
}

std::string report_ending(std::span<const UnreadableProcess> unreadable,
                          const JobFindingsJson& findings) {
  std::string out = "]}";
  add_array(out, "unreadable", unreadable, write_unreadable);
  out.back() = ',';
  return out + R"("findings":)" + findings.text() + "}\n";
}

std::string stacks_as_json(std::span<const ProcessStacks> processes,
                           std::span<const UnreadableProcess> unreadable, double hang_seconds) {
  std::string out(kReportStart);
  JobFindingsJson findings(hang_seconds);
  for (const ProcessStacks& process : processes) {
    check_interrupt();
    if (out.back() != '[') out += ',';
    write_process(out, process);
    findings.add(process);
  }
  out += report_ending(unreadable, findings);
  return out;
}

}  // namespace pyext
