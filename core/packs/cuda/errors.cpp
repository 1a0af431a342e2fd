#include "packs/cuda/errors.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "inspect/cpython/objects.h"
#include "inspect/symbols/loader.h"
#include "inspect/values/program.h"
#include "packs/cuda/driver.h"
#include "support/environment.h"
#include "support/log.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr size_t kMostExceptionParts = 500;
constexpr size_t kMostExceptionArguments = 100;
// A wrapper's message can be a whole traceback, with the error at its end.
constexpr size_t kLongestMessage = 1 << 18;

struct KernelError {
  int code = 0;  // the same in the runtime and the driver
  std::string_view name;
  std::string_view runtime_name;
  std::string_view driver_name;
  std::string_view words;  // of cudaGetErrorString
  std::string_view cause;  // completes "A CUDA kernel"
};

constexpr auto kKernelErrors = std::to_array<KernelError>({
    {700, "illegal_address", "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS",
     "an illegal memory access", "made an illegal memory access"},
    {710, "assert", "cudaErrorAssert", "CUDA_ERROR_ASSERT", "device-side assert triggered",
     "failed an assertion"},
    {714, "stack_error", "cudaErrorHardwareStackError", "CUDA_ERROR_HARDWARE_STACK_ERROR",
     "hardware stack error", "overflowed or damaged its stack"},
    {715, "illegal_instruction", "cudaErrorIllegalInstruction", "CUDA_ERROR_ILLEGAL_INSTRUCTION",
     "an illegal instruction was encountered", "ran an illegal instruction"},
    {716, "misaligned_address", "cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS",
     "misaligned address", "used a misaligned address"},
    {717, "invalid_address_space", "cudaErrorInvalidAddressSpace",
     "CUDA_ERROR_INVALID_ADDRESS_SPACE", "operation not supported on global/shared address space",
     "used an address of the wrong address space"},
    {718, "invalid_pc", "cudaErrorInvalidPc", "CUDA_ERROR_INVALID_PC", "invalid program counter",
     "jumped to an invalid address"},
    {719, "launch_failure", "cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED",
     "unspecified launch failure", "failed as it ran"},
});

// These libraries give one status for all that goes wrong on the GPU, such as an earlier fault.
constexpr auto kVagueStatuses = std::to_array<std::string_view>(
    {"CUBLAS_STATUS_EXECUTION_FAILED", "CUDNN_STATUS_EXECUTION_FAILED",
     "CUSPARSE_STATUS_EXECUTION_FAILED", "CUSOLVER_STATUS_EXECUTION_FAILED", "CUFFT_EXEC_FAILED"});

bool is_word_part(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_';
}

bool has_word(std::string_view text, std::string_view word) {
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || !is_word_part(text[at - 1])) &&
        (end == text.size() || !is_word_part(text[end])))
      return true;
  }
  return false;
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

bool names_code(std::string_view lower, int code) {
  constexpr auto kLeads = std::to_array<std::string_view>(
      {"cuda error ", "cuda error: ", "cuda error code ", "cuda error code: ", "cuda error code=",
       "cuda failure ", "cuda runtime error (", "cuda driver error: ", "cuda driver error "});
  const auto follows = [&](std::string_view lead) {
    return has_word(lower, fmt::format("{}{}", lead, code));
  };
  return std::ranges::any_of(kLeads, follows);
}

bool line_reports(std::string_view line, const std::string& lower, const KernelError& error) {
  if (has_word(line, error.runtime_name) || has_word(line, error.driver_name)) return true;
  if (contains(lower, "cuda") && names_code(lower, error.code)) return true;
  const size_t at = lower.find(error.words);
  if (at == std::string::npos) return false;
  // AMD's runtime has the same words, and none of the remedies.
  const std::string_view before = std::string_view(lower).substr(0, at);
  if (has_word(before, "hip") || contains(before, "hiperror") || has_word(before, "rocm"))
    return false;
  // Only CUDA says these. Others also speak of a misaligned address, or an invalid program counter.
  const bool is_distinct = contains(lower, "an illegal memory access was encountered") ||
                           error.name == "assert" || error.name == "launch_failure" ||
                           error.name == "illegal_instruction";
  return is_distinct || contains(lower, "cuda") || before.starts_with("cu");
}

// A traceback within a message also quotes source lines, which may test for these very words.
bool is_quoted_source(std::string_view previous) {
  return trim(previous).starts_with("File \"");
}

const KernelError* kernel_error_in(std::string_view text) {
  std::string_view previous;
  for (const std::string_view line : split(text, '\n')) {
    if (is_quoted_source(std::exchange(previous, line)) && line.starts_with("    ")) continue;
    const std::string lower = lowered(line);
    for (const KernelError& error : kKernelErrors) {
      if (line_reports(line, lower, error)) return &error;
    }
  }
  return nullptr;
}

// Numba keeps the driver's code apart from a message that may not name it.
std::string text_of_code(const cpython::Python& python, const cpython::Type& exception,
                         cpython::Object argument) {
  if (exception.name != "CudaAPIError") return "";
  return fmt::format("CUDA error {}\n", cpython::read_unsigned(python, argument).value_or(0));
}

// Its message repeats a name, key or command of the program's, which can have any words.
bool only_quotes(const cpython::Type& exception) {
  constexpr auto kQuoting =
      std::to_array<std::string_view>({"AttributeError", "NameError", "KeyError", "SyntaxError",
                                       "FileNotFoundError", "ModuleNotFoundError"});
  return std::ranges::any_of(kQuoting, [&](auto name) { return exception.derives_from(name); }) ||
         exception.name == "CalledProcessError" || exception.name == "TimeoutExpired";
}

// The messages of an exception, of its causes and contexts, and of the members of a group.
std::string all_messages(cpython::Types& types, cpython::Object exception) {
  const cpython::Python& python = types.python();
  const auto& fields = python.layout.holder;
  std::string text;
  std::vector<std::pair<cpython::Object, const cpython::Type*>> parts{{exception, nullptr}};
  std::set<cpython::Object> seen{exception};
  for (size_t i = 0; i < parts.size() && i < kMostExceptionParts; ++i) {
    const auto [part, owner] = parts[i];
    const auto add = [&](cpython::Object more, const cpython::Type* its_owner) {
      if (more && seen.insert(more).second) parts.emplace_back(more, its_owner);
    };
    try {
      const cpython::Type& type = types.of(part);
      if (type.derives_from("BaseException")) {
        add(python.read(part, fields.exception_cause), nullptr);
        add(python.read(part, fields.exception_context), nullptr);
        if (only_quotes(type)) continue;
        add(python.read(part, fields.exception_arguments), &type);
        // Some wrappers build their text from attributes, and have no arguments.
        for (const char* name : {"msg", "message", "tb", "traceback_str", "cause"})
          add(types.own_attribute(part, name), &type);
      } else if (type.derives_from("tuple") || type.derives_from("list")) {
        for (const auto item : cpython::sequence_items(python, part, kMostExceptionArguments))
          add(item, owner);
      } else if (type.derives_from("str")) {
        text += cpython::read_str(python, part, kLongestMessage) + "\n";
      } else if (type.derives_from("int") && owner) {
        text += text_of_code(python, *owner, part);
      }
    } catch (const ReadError& error) {
      log::failure("read a part of an exception", error);
    }
  }
  return text;
}

// In the form $'…' if the word has what a report would escape, such as a line break.
std::string quoted_on_one_line(const std::string& word) {
  if (printable(word) == word && !contains(word, "\n")) return shell::quoted(word);
  std::string text = "$'";
  for (const unsigned char c : word) {
    const bool is_plain = c >= ' ' && c < 0x7f && c != '\'' && c != '\\';
    text += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return text + "'";
}

}  // namespace

std::string command_to_find_launch(std::span<const std::string> job) {
  std::string line = "CUDA_LAUNCH_BLOCKING=1 pyext run --cuda-core=small --";
  if (environment(kDumpOnFault) == "0") line = fmt::format("{}=1 {}", kDumpOnFault, line);
  for (const std::string& word : job) line += " " + quoted_on_one_line(word);
  return job.empty() ? line + " COMMAND" : line;
}

void advise_rerun(Finding& error, std::span<const std::string> job) {
  const std::string command = command_to_find_launch(job);
  error.facts["command"] = command;
  error.remedy = "To find the kernel and the Python line that launched it, run: " + command;
}

std::optional<Finding> explain_error_text(std::string_view text, bool blocking) {
  Finding finding{.kind = std::string(kErrorKind)};
  const auto is_in_text = [&](std::string_view status) { return contains(text, status); };
  if (const KernelError* error = kernel_error_in(text)) {
    finding.cause = fmt::format("A CUDA kernel {}.", error->cause);
    finding.facts["error"] = std::string(error->name);
    if (error->name == "assert")
      finding.evidence = {"The GPU has printed the text of the assertion on standard error."};
  } else if (const auto* status = std::ranges::find_if(kVagueStatuses, is_in_text);
             status != kVagueStatuses.end()) {
    finding.cause = fmt::format("A CUDA kernel faulted, and a library reported {}.", *status);
    finding.facts["error"] = std::string(*status);
    finding.is_guess = true;
  } else {
    return std::nullopt;
  }
  finding.evidence.emplace_back(
      blocking
          ? "CUDA_LAUNCH_BLOCKING is 1, so the error came at the launch, unless the code there "
            "does not check for one."
          : "Kernels run behind the host, so the error came at a later call. The line that got "
            "it is seldom the one at fault.");
  advise_rerun(finding, {});
  return finding;
}

std::optional<Finding> explain_exception(Stop& stop, cpython::Object exception, int tid) {
  if (!exception) return std::nullopt;
  auto finding = explain_error_text(all_messages(stop.values().types(), exception),
                                    launches_block(read_environment(stop.process())));
  if (finding) finding->tids = {tid};
  return finding;
}

void diagnose_cpp_error(Stop& stop, const ProcessStacks& /*stacks*/, Diagnosis& diagnosis) {
  for (const Finding& symptom : diagnosis.findings) {
    const auto what = symptom.facts.find("what");
    const auto* text =
        what == symptom.facts.end() ? nullptr : std::get_if<std::string>(&what->second);
    if (!text) continue;
    auto finding = explain_error_text(*text, launches_block(read_environment(stop.process())));
    if (!finding) continue;
    finding->tids = symptom.tids;
    diagnosis.findings.insert(diagnosis.findings.begin(), std::move(*finding));
    return;
  }
}

}  // namespace pyext::cuda
