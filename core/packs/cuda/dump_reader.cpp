#include "packs/cuda/dump_reader.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

#include "inspect/target/packed_core.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/log.h"
#include "support/subprocess.h"
#include "support/temporary_folder.h"
#include "support/text.h"
#include "support/unpack.h"

namespace pyext::cuda {
namespace {

constexpr uint16_t kCudaMachine = 190;
constexpr size_t kLongestComplaint = 400;

// The machine interface's answers keep their form from release to release. It also writes each line
// at once, so that none is lost if cuda-gdb crashes.
constexpr auto kQuestions = std::to_array<const char*>(
    {"set auto-load python-scripts off", "set print frame-arguments none",
     "set print frame-info location", "set print demangle off",
     R"(interpreter-exec console "target cudacore dump")",
     R"(interpreter-exec console "info line *$errorpc")",
     R"(interpreter-exec mi "-cuda-focus-query block thread")",
     "interpreter-exec mi -cuda-info-kernels",
     R"(interpreter-exec mi "-stack-list-frames 0 199")"});

// One {name="value",…} of the machine interface.
using Tuple = std::map<std::string, std::string>;

// Removes a C string from the start of `text`.
std::string take_c_string(std::string_view& text) {
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      value += text[at];
    } else if (const auto code = parse_unsigned(text.substr(++at, 3), 8)) {
      value += static_cast<char>(*code);
      at += 2;
    } else {
      value += text[at] == 'n' ? '\n' : text[at];
    }
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

// The innermost tuples of one answer.
std::vector<Tuple> tuples_in(std::string_view answer) {
  std::vector<Tuple> tuples;
  std::string name;
  while (!answer.empty()) {
    if (answer[0] == '"') {
      std::string value = take_c_string(answer);
      if (!tuples.empty()) tuples.back()[name] = std::move(value);
      continue;
    }
    if (answer[0] == '{') tuples.emplace_back();
    if (contains("{,", answer.substr(0, 1))) {
      name.clear();
    } else if (answer[0] != '=') {
      name += answer[0];
    }
    answer.remove_prefix(1);
  }
  return tuples;
}

int line_number(std::string_view text) {
  return static_cast<int>(std::min<uint64_t>(parse_unsigned(text).value_or(0), INT32_MAX));
}

// "(7,3,2)".
std::array<uint32_t, 3> triple_in(std::string_view text) {
  std::array<uint32_t, 3> numbers{};
  if (text.size() < 2) return numbers;
  const auto parts = split(text.substr(1, text.size() - 2), ',');
  for (size_t i = 0; i < numbers.size() && i < parts.size(); ++i)
    numbers.at(i) = static_cast<uint32_t>(parse_unsigned(parts[i]).value_or(0));
  return numbers;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// "0x7f10  FUNCTION  (FILE:LINE in INNER inlined from FILE:LINE)". All but the pc may be missing.
DeviceFocus::Frame origin_in(std::string_view text) {
  DeviceFocus::Frame frame{.pc = Address(parse_unsigned(take_word(text), 16).value_or(0))};
  text = trim(text);
  const size_t gap = text.rfind("  (");
  const bool is_only_place =
      gap == std::string_view::npos && text.starts_with('(') && !text.starts_with("(anonymous");
  if (!is_only_place) frame.function = text.substr(0, gap);
  if (gap == std::string_view::npos && !is_only_place) return frame;
  std::string_view place = text.substr(is_only_place ? 1 : gap + 3);
  place = place.substr(0, std::min(place.find(" in "), place.rfind(')')));
  if (const size_t colon = place.rfind(':'); colon != std::string_view::npos) {
    frame.file = place.substr(0, colon);
    frame.line = line_number(place.substr(colon + 1));
  }
  return frame;
}

// `Line 6 of "/src/k.cu" starts at …` has the folder that the first message lacks.
void complete_path(std::string_view text, DeviceFocus::Frame& fault) {
  const int line = line_number(take_word(text));
  if (!take_prefix(text, " of \"") && !take_prefix(text, "of \"")) return;
  const std::string_view path = text.substr(0, text.find("\" "));
  if (line == fault.line && base_name(path) == fault.file) fault.file = path;
}

void read_kernels(std::string_view answer, DumpContent& content) {
  for (Tuple& row : tuples_in(answer)) {
    if (!row.contains("gridDim")) continue;
    if (row["current"] == "*") {
      content.focus.grid_size = triple_in(row["gridDim"]);
      content.focus.block_size = triple_in(row["blockDim"]);
    } else if (row["status"] == "Active") {
      const std::string& call = row["invocation"];
      content.other_kernels.push_back(call.starts_with("_Z") ? call.substr(0, call.find('('))
                                                             : call);
    }
  }
}

void read_frames(std::string_view answer, DeviceFocus& focus) {
  for (Tuple& frame : tuples_in(answer)) {
    focus.frames.push_back({frame["func"] == "??" ? "" : frame["func"],
                            frame.contains("fullname") ? frame["fullname"] : frame["file"],
                            line_number(frame["line"]),
                            Address(parse_unsigned(frame["addr"], 16).value_or(0))});
  }
}

// Turns the records that hold pieces of messages into those messages, and drops the notifications.
std::string with_plain_messages(std::string_view output) {
  std::string text;
  for (std::string_view line : split(output, '\n')) {
    if (line.starts_with("~\"") || line.starts_with("&\"")) {
      line.remove_prefix(1);
      text += take_c_string(line);
    } else if (!line.starts_with('=')) {
      text += fmt::format("{}{}\n", text.ends_with('\n') ? "" : "\n", line);
    }
  }
  return text;
}

// What cuda-gdb has said before it complained of anything else.
std::string first_complaint(std::string_view output) {
  for (const std::string_view line : split(output, '\n')) {
    if (!trim(line).empty() && !line.starts_with("Opening GPU coredump"))
      return shortened(trim(line), kLongestComplaint);
  }
  return "it gave no reason";
}

DumpContent read_answers(std::string_view output) {
  DumpContent content;
  DeviceFocus& focus = content.focus;
  bool has_focus = false;
  bool is_open = false;
  for (std::string_view line : split(output, '\n')) {
    if (take_prefix(line, "CUDA Exception: ")) {
      focus.exception = trim(line);
    } else if (line == "Assertion failed.") {
      focus.exception = "Warp Assert";
    } else if (line.starts_with("Program terminated with signal SIGTRAP")) {
      focus.exception = "Trap";
    } else if (take_prefix(line, "The exception was triggered at PC ")) {
      focus.fault = origin_in(line);
      if (focus.exception.empty()) focus.exception = "Unknown Exception";
    } else if (focus.fault && take_prefix(line, "Line ")) {
      complete_path(line, *focus.fault);
    } else if (take_prefix(line, "^done,CudaFocus=")) {
      for (Tuple& place : tuples_in(line)) {
        has_focus = place["blockIdx"].starts_with('(');
        focus.block = triple_in(place["blockIdx"]);
        focus.thread = triple_in(place["threadIdx"]);
      }
    } else if (take_prefix(line, "^done,InfoCudaKernelsTable=")) {
      read_kernels(line, content);
    } else if (has_focus && take_prefix(line, "^done,stack=")) {
      read_frames(line, focus);
    }
    is_open = is_open || contains(line, "No CUDA focus could be set");
  }
  if (!focus.frames.empty()) focus.kernel = focus.frames.back().function;
  // cuda-gdb 13.1 names a fault whose threads have exited, and then crashes.
  content.debugger_crashed = contains(output, "\nFatal signal: ");
  const bool has_lost_thread = focus.frames.empty() && contains(output, "[Current focus set to");
  if (has_lost_thread) throw Error("cuda-gdb has failed to give the frames of the GPU's thread.");
  if (!is_open && focus.frames.empty() && focus.exception.empty())
    throw Error("cuda-gdb could not read it, perhaps as it is older than the job's CUDA: {}",
                first_complaint(output));
  return content;
}

bool is_cut_short(const File& dump) {
  Elf64_Ehdr header{};
  dump.read(0, std::as_writable_bytes(std::span(&header, 1)));
  const uint64_t table = uint64_t{header.e_shnum} * header.e_shentsize;
  if (header.e_shoff > dump.size() || table > dump.size() - header.e_shoff) return true;
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  dump.read(header.e_shoff, std::as_writable_bytes(std::span(sections)));
  return std::ranges::any_of(sections, [&](const Elf64_Shdr& section) {
    return section.sh_type != SHT_NOBITS && section.sh_offset + section.sh_size > dump.size();
  });
}

std::string run_cuda_gdb(const std::string& debugger, const File& dump,
                         std::chrono::seconds limit) {
  const TemporaryFolder folder;
  // The dump's own name could be read as more commands, and an unpacked dump has none.
  std::filesystem::create_symlink(fmt::format("/proc/{}/fd/{}", ::getpid(), dump.descriptor()),
                                  folder.path() + "/dump");
  // cuda-gdb crashes on some dumps. Its core and its copies of the GPU's code must not stay behind.
  std::vector<std::string> command{"/bin/sh",
                                   "-c",
                                   R"(ulimit -c 0; cd "$0" && export TMPDIR="$0" && exec "$@")",
                                   folder.path(),
                                   std::filesystem::absolute(debugger),
                                   "-nx",
                                   "-batch",
                                   "-i=mi"};
  for (const char* line : kQuestions) command.insert(command.end(), {"-ex", line});
  std::string output = run_program(command, limit).output;
  log::debug("cuda-gdb has printed: {}", output);
  if (output.ends_with(" seconds)\n"))
    throw Error("cuda-gdb has not read it in {}.", count_of(limit.count(), "second"));
  return output;
}

}  // namespace

std::optional<std::string> find_cuda_gdb() {
  const std::string chosen = environment("PYEXT_DEBUGGER");
  if (!contains(base_name(chosen), "cuda-gdb")) return find_program("cuda-gdb");
  return contains(chosen, "/") ? chosen : find_program(chosen);
}

bool is_packed(const File& dump) {
  return dump.read_all(SELFMAG) != ELFMAG;
}

bool is_gpu_dump(const std::string& path) {
  const auto file = File::try_open(path);
  if (!file) return false;
  std::string start = file->read_all(sizeof(Elf64_Ehdr));
  if (is_packed(*file)) {
    try {
      unpack(blocks_of(file->descriptor()), [&](UnpackedFile content) {
        start = peek(content.read, sizeof(Elf64_Ehdr));
        return false;
      });
    } catch (const UnpackError& error) {
      log::failure("unpack the start of a file", error);
    }
  }
  Elf64_Ehdr header{};
  std::memcpy(&header, start.data(), std::min(start.size(), sizeof header));
  return start.starts_with(ELFMAG) && header.e_type == ET_CORE && header.e_machine == kCudaMachine;
}

DumpContent read_dump(const File& dump, std::chrono::seconds limit) {
  const auto debugger = find_cuda_gdb();
  if (!debugger)
    throw Error("only cuda-gdb can read it, and there is none on PATH. It needs no GPU.");
  const Unpacked unpacked =
      unpack_core(File::open(fmt::format("/proc/self/fd/{}", dump.descriptor())));
  if (unpacked.damaged) throw Error("it is packed, and cut short or damaged.");
  if (is_cut_short(unpacked.file))
    throw Error(
        "it is cut short. The disk may have filled up, or the driver may still be writing.");
  return read_answers(with_plain_messages(run_cuda_gdb(*debugger, unpacked.file, limit)));
}

}  // namespace pyext::cuda
