#include "packs/torch/dispatch_table.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace pyext::torch {
namespace {

// The dispatcher starts with a std::list of operators. Each starts with its name and its overload's
// name, and has its schema and then its table of kernels. The sizes differ between releases, so the
// table is recognised by its content.
constexpr std::string_view kSingleton = "_ZZN3c1010Dispatcher13realSingletonEvE10_singleton";
constexpr uint64_t kListLinks = 2 * kWord;
constexpr size_t kMostOperators = 100'000;
constexpr size_t kLongestName = 256;
constexpr size_t kLastStartOfTable = 128;  // in words, as are the next two
constexpr size_t kLargestKernel = 8;
constexpr size_t kMostWords = 2048;

struct Operators {
  Address list;
  std::map<std::string, Address, std::less<>> by_name;
  std::map<std::string, std::string, std::less<>> by_struct;
};

// In both of libstdc++'s ABIs a string starts with a pointer to its text. In the new one its length
// comes next, and it has four words.
std::pair<std::string, std::string> read_names(Memory& memory, Address entry) {
  const std::string name = memory.read_string(memory.read<Address>(entry), kLongestName);
  const uint64_t size = memory.read<uint64_t>(entry + kWord) == name.size() ? 4 * kWord : kWord;
  return {name, memory.read_string(memory.read<Address>(entry + size), kLongestName)};
}

// The list is read again unless the last reading still has what is `wanted`.
const Operators& operators_of(Process& process,
                              const std::function<bool(const Operators&)>& wanted) {
  constexpr std::string_view kAten = "aten::";
  auto& known = process.lasting<Operators>();
  Memory& memory = process.memory();
  Library* library = known.list ? nullptr : process.libraries().named("libtorch_cpu.so");
  if (library && library->binary()) known.list = library->find(kSingleton).value_or(Address());
  if (!known.list || wanted(known)) return known;

  Operators found{known.list};
  auto node = memory.read<Address>(known.list);
  for (size_t count = 0; node != known.list && count < kMostOperators; ++count) {
    const auto [name, overload] = read_names(memory, node + kListLinks);
    const std::string whole = fmt::format("{}.{}", name, overload);
    found.by_name[whole] = node + kListLinks;
    if (name.starts_with(kAten))
      found.by_struct[name.substr(kAten.size()) + (overload.empty() ? "" : "_" + overload)] = whole;
    node = memory.read<Address>(node);
  }
  return known = std::move(found);
}

class TableReader {
 public:
  TableReader(Process& process, Address entry) : libraries_(process.libraries()) {
    while (words_.size() < kMostWords) {
      const auto word = process.memory().try_read<Address>(entry + (words_.size() * kWord));
      if (!word) break;
      words_.push_back(*word);
    }
  }

  std::vector<Kernel> longest_run() {
    std::vector<Kernel> best;
    for (size_t size = sizeof(Kernel) / kWord; size <= kLargestKernel; ++size) {
      for (size_t start = 0; start < kLastStartOfTable; ++start) {
        std::vector<Kernel> kernels = run_at(start, size);
        if (kernels.size() > best.size()) best = std::move(kernels);
      }
    }
    return best;
  }

 private:
  bool is_code(Address word) { return libraries_.at(word) != nullptr; }

  // Every kernel has a boxed function. A key that has no kernel has only zeros.
  std::vector<Kernel> run_at(size_t start, size_t size) {
    std::vector<Kernel> kernels;
    for (size_t i = start; i + size <= words_.size(); i += size) {
      const Kernel kernel{words_[i], words_[i + 1], words_[i + 2], words_[i + 3]};
      if (kernel == Kernel{}) continue;
      if (is_code(kernel.functor) || !is_code(kernel.boxed) ||
          (kernel.unboxed && !is_code(kernel.unboxed)) ||
          (kernel.symbolic && !is_code(kernel.symbolic)))
        break;
      kernels.push_back(kernel);
    }
    return kernels;
  }

  Libraries& libraries_;
  std::vector<Address> words_;
};

}  // namespace

std::vector<Kernel> kernels_of(Process& process, std::string_view name) {
  const bool wants_all = name.find('.') == std::string_view::npos;
  const std::string start = std::string(name) + (wants_all ? "." : "");
  // torch's own operators stay. Others come and go, and their memory is used again.
  const auto& by_name = operators_of(process, [&](const Operators& known) {
                          return name.starts_with("aten::") && !known.by_name.empty();
                        }).by_name;
  std::set<Kernel> kernels;
  for (auto each = by_name.lower_bound(start);
       each != by_name.end() && (wants_all ? each->first.starts_with(start) : each->first == start);
       ++each) {
    for (const Kernel& kernel : TableReader(process, each->second).longest_run())
      kernels.insert(kernel);
  }
  return {kernels.begin(), kernels.end()};
}

std::string operator_of_struct(Process& process, std::string_view name) {
  const auto& by_struct = operators_of(process, [&](const Operators& known) {
                            return known.by_struct.contains(name);
                          }).by_struct;
  const auto found = by_struct.find(name);
  return found == by_struct.end() ? "" : found->second;
}

}  // namespace pyext::torch
