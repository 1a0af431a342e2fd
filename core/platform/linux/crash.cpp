#include "platform/linux/crash.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>

#include "support/text.h"

namespace pyext {
namespace {

struct FatalSignal {
  int number;
  std::string_view name;
  bool has_address;
};

// The signals whose default action is a core dump, less SIGTRAP.
constexpr std::array<FatalSignal, 9> kFatalSignals{{{SIGSEGV, "SIGSEGV", true},
                                                    {SIGBUS, "SIGBUS", true},
                                                    {SIGILL, "SIGILL", true},
                                                    {SIGFPE, "SIGFPE", true},
                                                    {SIGABRT, "SIGABRT", false},
                                                    {SIGQUIT, "SIGQUIT", false},
                                                    {SIGSYS, "SIGSYS", false},
                                                    {SIGXCPU, "SIGXCPU", false},
                                                    {SIGXFSZ, "SIGXFSZ", false}}};

// The others that end a process by default. Real-time signals have only numbers.
using NamedSignal = std::pair<int, std::string_view>;
constexpr auto kOtherSignals = std::to_array<NamedSignal>({{SIGHUP, "SIGHUP"},
                                                           {SIGINT, "SIGINT"},
                                                           {SIGTRAP, "SIGTRAP"},
                                                           {SIGKILL, "SIGKILL"},
                                                           {SIGUSR1, "SIGUSR1"},
                                                           {SIGUSR2, "SIGUSR2"},
                                                           {SIGPIPE, "SIGPIPE"},
                                                           {SIGALRM, "SIGALRM"},
                                                           {SIGTERM, "SIGTERM"},
                                                           {SIGSTKFLT, "SIGSTKFLT"},
                                                           {SIGVTALRM, "SIGVTALRM"},
                                                           {SIGPROF, "SIGPROF"},
                                                           {SIGIO, "SIGIO"},
                                                           {SIGPWR, "SIGPWR"}});

const FatalSignal* find_fatal(int signal) {
  const auto* found = std::ranges::find(kFatalSignals, signal, &FatalSignal::number);
  return found == kFatalSignals.end() ? nullptr : found;
}

}  // namespace

std::optional<Crash> crash_from_signal(int tid, int signal, int code, Address address) {
  const FatalSignal* fatal = find_fatal(signal);
  if (!fatal) return std::nullopt;
  Crash crash{tid, signal, std::nullopt, fatal->has_address && code > 0};
  if (crash.by_processor) crash.code = code;
  // A signal from kill() or raise() has the sender's pid in that place, and a general protection
  // fault (SI_KERNEL) has 0 whatever the address was.
  if (fatal->has_address && code > 0 && code != SI_KERNEL) crash.address = address;
  return crash;
}

std::string encode_crash(const Crash& crash, Address pc) {
  return fmt::format("{} {} {:d} {} {} {}", crash.tid, crash.signal, crash.by_processor, hex(pc),
                     crash.address ? hex(*crash.address) : "-", crash.code);
}

std::optional<std::pair<Crash, Address>> decode_crash(std::string_view text) {
  const auto number = [&](int base) { return parse_unsigned(take_word(text), base); };
  Crash crash{static_cast<int>(number(10).value_or(0)), static_cast<int>(number(10).value_or(0))};
  crash.by_processor = number(10) == 1;
  const Address pc(number(16).value_or(0));
  if (const auto address = number(16)) crash.address = Address(*address);
  crash.code = static_cast<int>(number(10).value_or(0));
  if (crash.tid == 0) return std::nullopt;
  return std::pair(crash, pc);
}

int signal_number(std::string_view name) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal_name(signal) == name) return signal;
  }
  return SIGTRAP;
}

std::string signal_name(int signal) {
  if (const FatalSignal* fatal = find_fatal(signal)) return std::string(fatal->name);
  const auto* other = std::ranges::find(kOtherSignals, signal, &NamedSignal::first);
  return other != kOtherSignals.end() ? std::string(other->second)
                                      : fmt::format("signal {}", signal);
}

}  // namespace pyext
