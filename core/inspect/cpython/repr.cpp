#include "inspect/cpython/repr.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "inspect/cpython/classes.h"
#include "inspect/cpython/containers.h"
#include "inspect/cpython/library_values.h"
#include "inspect/cpython/literals.h"
#include "inspect/cpython/objects.h"
#include "support/interrupt.h"
#include "support/number_cut.h"
#include "support/numbers.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr std::string_view kCutMark = "…";

std::string in_all(uint64_t total, std::string_view noun) {
  return fmt::format(" ({} in all)", count_of(total, noun));
}

// A container or a string whose text reaches past the limit. Its positions are bytes of the text.
struct LongPart {
  size_t start = 0;
  size_t first_item = 0;
  size_t last_item = SIZE_MAX;  // if that was written
  std::string close;
  std::string size;  // as in_all() gives it; empty for an instance
  bool is_string = false;
};

// What follows the "…" of a text that was cut at `cut`: the size and the closing bracket of each
// part that is open there. `parts` has the innermost first.
std::string ending_of(const std::vector<LongPart>& parts, size_t cut) {
  std::string text;
  for (const LongPart& part : parts) {
    if (part.start >= cut) continue;
    const std::string close = part.first_item <= cut ? part.close : "";
    if (part.is_string) {
      text += close + part.size;
    } else if (text.empty()) {
      text += part.size + close;
    } else {
      text += (part.last_item <= cut ? "" : ", …" + part.size) + close;
    }
  }
  return text;
}

class Writer {
 public:
  Writer(Types& types, const Presenters& presenters, size_t length)
      : types_(types),
        python_(types.python()),
        layout_(python_.layout),
        presenters_(presenters),
        length_(length) {}

  std::string text_of(Object object) {
    write(object);
    if (!is_full()) return out_;
    const bool is_in_string =
        !long_parts_.empty() && long_parts_.front().is_string &&
        long_parts_.front().start < shortened(out_, length_).size() - kCutMark.size();
    std::string text = is_in_string || ends_with_huge_integer_
                           ? shortened(out_, length_)
                           : shortened_between_numbers(out_, length_);
    if (text == out_ && !text.ends_with(kCutMark)) return text;
    return text + ending_of(long_parts_, text.size() - kCutMark.size());
  }

 private:
  struct Extent {
    size_t bytes = 0;
    size_t characters = 0;
  };
  using Method = void (Writer::*)(Object, const Type&);

  bool is_full() {
    for (; counted_.bytes < out_.size(); ++counted_.bytes) {
      const bool starts_character = (static_cast<uint8_t>(out_[counted_.bytes]) & 0xc0) != 0x80;
      if (starts_character) ++counted_.characters;
    }
    return counted_.characters > length_;
  }
  // Each item takes a character at least, so no more than this many can be seen.
  size_t most_items() const { return length_ + 1; }

  void write(Object object) {
    check_interrupt();
    if (is_full()) return;
    const Extent start = counted_;
    open_.push_back(object);
    try {
      const Type& type = types_.of(object);
      auto text = presenters_.text ? presenters_.text(object, type) : std::nullopt;
      if (!text) text = library_text(types_, object, [this](Object part) { return inner(part); });
      if (text) {
        out_ += *text;
      } else {
        (this->*method_for(type))(object, type);
      }
    } catch (const ReadError& error) {
      go_back_to(start);
      out_ += error.what();
    }
    open_.pop_back();
  }

  void go_back_to(Extent start) {
    out_.resize(start.bytes);
    counted_ = start;
    std::erase_if(long_parts_, [&](const LongPart& part) { return part.start >= start.bytes; });
  }

  // The text of a part of the object that is about to be written.
  std::string inner(Object part) {
    if (is_full() || open_.size() > kDeepestValue || std::ranges::count(open_, part) > 0)
      return "...";
    const Extent start = counted_;
    write(part);
    std::string text = out_.substr(start.bytes);
    go_back_to(start);
    return text;
  }

  static Method method_for(const Type& type) {
    static const std::map<std::string_view, Method> kMethods{
        {"NoneType", &Writer::constant},
        {"ellipsis", &Writer::constant},
        {"NotImplementedType", &Writer::constant},
        {"bool", &Writer::constant},
        {"int", &Writer::scalar},
        {"float", &Writer::scalar},
        {"complex", &Writer::scalar},
        {"str", &Writer::scalar},
        {"bytes", &Writer::scalar},
        {"bytearray", &Writer::bytearray},
        {"tuple", &Writer::tuple},
        {"list", &Writer::list},
        {"dict", &Writer::dict},
        {"collections.OrderedDict", &Writer::ordered_dict},
        {"collections.defaultdict", &Writer::default_dict},
        {"collections.deque", &Writer::deque},
        {"set", &Writer::set},
        {"frozenset", &Writer::set},
        {"range", &Writer::range},
        {"slice", &Writer::slice},
        {"BaseException", &Writer::exception},
        {"function", &Writer::function},
        {"builtin_function_or_method", &Writer::builtin},
        {"method", &Writer::method},
        {"type", &Writer::class_object},
        {"module", &Writer::module},
        {"cell", &Writer::cell}};
    for (const std::string& base : type.native_bases) {
      if (const auto found = kMethods.find(base); found != kMethods.end()) return found->second;
    }
    return &Writer::instance;
  }

  static std::string bare_name(const Type& type) {
    return type.name.substr(type.name.rfind('.') + 1);
  }

  // Writes "..." for the items of a container that holds itself, or lies too deep. `items` are the
  // first of a container's `total`. What is no container has no total.
  template <class Item, class WriteItem>
  void enclose(std::string_view open, const std::vector<Item>& items, std::string_view close,
               std::optional<uint64_t> total, WriteItem each) {
    LongPart part{.start = out_.size(), .first_item = out_.size() + open.size()};
    out_ += open;
    if (!items.empty() &&
        (open_.size() > kDeepestValue || std::ranges::count(open_, open_.back()) > 1)) {
      out_ += "...";
      if (close == ",)") close = ")";
    } else {
      for (size_t i = 0; i < items.size() && !is_full(); ++i) {
        if (i > 0) out_ += ", ";
        if (i + 1 == total.value_or(items.size())) part.last_item = out_.size();
        each(items[i]);
      }
    }
    out_ += close;
    if (!is_full()) return;
    part.close = close;
    part.size = total ? in_all(*total, "item") : "";
    long_parts_.push_back(std::move(part));
  }

  void objects(std::string_view open, const std::vector<Object>& items, std::string_view close,
               std::optional<uint64_t> total = {}) {
    enclose(open, items, close, total, [&](Object item) { write(item); });
  }

  // `literal` is that of the first of `total` characters or bytes.
  void string(std::string_view literal, uint64_t total, std::string_view noun) {
    constexpr uint64_t kShort = 40;  // the length of such an item is not worth its room
    const size_t start = out_.size();
    out_ += literal;
    if (!is_full() || (total <= kShort && open_.size() > 1)) return;
    const size_t quote = literal.find_first_of("'\"");
    long_parts_.push_back({.start = start,
                           .first_item = start + quote + 1,
                           .close = std::string(literal.substr(literal.rfind(literal[quote]))),
                           .size = in_all(total, noun),
                           .is_string = true});
  }

  uint64_t size_of(Object object) const {
    return static_cast<uint64_t>(python_.read(object, layout_.object.size));
  }

  // Those of a dict or a set. Where some were not found, "…" and their count stand in their place.
  template <class WriteItem>
  void table(std::string_view open, Items items, std::string_view close, WriteItem each) {
    if (items.gap)
      items.found.insert(items.found.begin() + static_cast<ptrdiff_t>(*items.gap), Item{});
    enclose(open, items.found, close, items.total, [&](const Item& item) {
      if (item.value) return each(item);
      out_ += "…" + in_all(items.total, "item");
    });
  }

  void pairs(std::string_view open, Items items, std::string_view close) {
    table(open, std::move(items), close, [&](const Item& item) {
      write(item.key);
      out_ += ": ";
      write(item.value);
    });
  }

  void call(const std::string& name, Types::Attributes attributes,
            std::optional<uint64_t> total = {}) {
    if (!attributes.complete) attributes.found.emplace_back();
    enclose(name + "(", attributes.found, ")", total, [&](const Types::Attribute& attribute) {
      if (!attribute.value && attribute.name.empty()) {
        out_ += "…";
        return;
      }
      out_ += printable(attribute.name) + "=";
      write(attribute.value);
    });
  }

  void constant(Object object, const Type& type) {
    if (type.name == "bool") out_ += read_unsigned(python_, object) == 0 ? "False" : "True";
    if (type.name == "NoneType") out_ += "None";
    if (type.name == "ellipsis") out_ += "Ellipsis";
    if (type.name == "NotImplementedType") out_ += "NotImplemented";
  }

  void scalar(Object object, const Type& type) {
    if (!type.is_native() && enum_member(object, type)) return;
    if (type.derives_from("str")) {
      string(str_literal(read_code_points(python_, object, most_items())),
             static_cast<uint64_t>(python_.read(object, layout_.str.length)), "character");
    } else if (type.derives_from("bytes")) {
      string(bytes_literal(read_bytes(python_, object, most_items())), size_of(object), "byte");
    } else if (type.derives_from("float")) {
      out_ += float_repr(python_.read(object, layout_.number.real));
    } else if (type.derives_from("complex")) {
      const auto [real, imaginary] = python_.read(object, layout_.number.complex);
      out_ += complex_repr(real, imaginary);
    } else {
      // Only of a huge one are the first digits worth more than none.
      constexpr uint64_t kMostDigitsOfUsual = 4;  // of 30 bits each
      const bool is_huge = read_integer(python_, object, 1).digit_count > kMostDigitsOfUsual;
      const bool was_full = is_full();
      out_ += integer_literal(python_, object, is_huge ? length_ : std::max<size_t>(length_, 40));
      if (is_huge && !was_full && is_full()) ends_with_huge_integer_ = true;
    }
  }

  bool enum_member(Object object, const Type& type) {
    const Object name = types_.own_attribute(object, "_name_");
    const Object value = name ? types_.own_attribute(object, "_value_") : Object();
    if (!value || !has_type_flag(python_, name, layout_.type_flag.is_str)) return false;
    objects(fmt::format("<{}.{}: ", type.name, printable(read_str(python_, name))), {value}, ">");
    return true;
  }

  void bytearray(Object object, const Type& type) {
    const uint64_t size = size_of(object);
    const auto bytes = python_.memory.read_array<char>(
        python_.read(object, layout_.bytes.mutable_data), std::min(size, most_items()));
    std::string literal = bytes_literal({bytes.data(), bytes.size()});
    // Before 3.15 a bytearray, unlike bytes, escapes ' within double quotes too.
    for (size_t at = literal.size(); layout_.minor < 15 && literal[1] == '"' && at-- > 0;) {
      if (literal[at] == '\'') literal.insert(at, 1, '\\');
    }
    string(fmt::format("{}({})", type.name, literal), size, "byte");
  }

  // A struct sequence, such as time.struct_time, has a member for each item.
  bool struct_sequence(Object object, const Type& type, const std::vector<Object>& items) {
    if (items.empty() || type.members.size() < items.size() ||
        object + type.members[0].offset != layout_.tuple.items.in(object))
      return false;
    std::vector<Types::Attribute> named;
    named.reserve(items.size());
    for (const Object item : items) named.push_back({type.members[named.size()].name, item});
    call(type.native_bases.front(), {std::move(named)}, size_of(object));
    return true;
  }

  void tuple(Object object, const Type& type) {
    const std::vector<Object> items = sequence_items(python_, object, most_items());
    if (struct_sequence(object, type, items)) return;
    const Object fields =
        type.is_native() ? Object() : types_.class_attribute(type.address, "_fields");
    if (!fields || !has_type_flag(python_, fields, layout_.type_flag.is_tuple)) {
      objects("(", items, items.size() == 1 ? ",)" : ")", size_of(object));
      return;
    }
    std::vector<Types::Attribute> named;
    for (const Object name : sequence_items(python_, fields, items.size())) {
      named.push_back({read_str(python_, name), items[named.size()]});
    }
    call(bare_name(type), {std::move(named)}, size_of(object));
  }

  void list(Object object, const Type& /*type*/) {
    objects("[", sequence_items(python_, object, most_items()), "]", size_of(object));
  }

  // The most common come first, which takes all items. So a large one is shown as its dict is.
  bool counter(Object object, const Type& type) {
    constexpr uint64_t kLargestSorted = 1000;
    if (type.is_native() || !has_base(types_, type.address, "collections", "Counter") ||
        mapping_items(types_, object, 0).total > kLargestSorted)
      return false;
    Items items = mapping_items(types_, object, kLargestSorted);
    std::map<Address, double> counts;
    for (const Item& item : items.found) {
      const auto count = as_count(item.value);
      if (!count) return false;
      counts[item.value] = *count;
    }
    if (!items.is_complete()) return false;
    std::ranges::stable_sort(items.found, std::greater(),
                             [&](const Item& item) { return counts[item.value]; });
    const bool is_empty = items.found.empty();
    pairs(bare_name(type) + (is_empty ? "(" : "({"), std::move(items), is_empty ? ")" : "})");
    return true;
  }

  // Nothing unless it is a number that a double holds exactly, and that can be sorted.
  std::optional<double> as_count(Object number) {
    const Type& type = types_.of(number);
    if (type.derives_from("float")) {
      const double value = python_.read(number, layout_.number.real);
      return std::isnan(value) ? std::nullopt : std::optional(value);
    }
    if (!type.derives_from("int")) return std::nullopt;
    constexpr double kDigit = 1 << 30;
    const Integer integer = read_integer(python_, number, 2);
    double value = 0;
    for (const uint32_t digit : std::views::reverse(integer.digits))
      value = (value * kDigit) + digit;
    if (integer.digit_count > 2 || value >= 0x1p53) return std::nullopt;
    return integer.negative ? -value : value;
  }

  void dict(Object object, const Type& type) {
    if (counter(object, type)) return;
    pairs("{", mapping_items(types_, object, most_items()), "}");
  }

  void ordered_dict(Object object, const Type& type) {
    const Items items = mapping_items(types_, object, most_items());
    if (items.total == 0) {
      out_ += bare_name(type) + "()";
    } else if (layout_.minor >= 12) {
      pairs(bare_name(type) + "({", items, "})");
    } else {
      table(bare_name(type) + "([", items, "])",
            [&](const Item& item) { objects("(", {item.key, item.value}, ")"); });
    }
  }

  void default_dict(Object object, const Type& type) {
    const Object factory = types_.own_attribute(object, "default_factory");
    pairs(fmt::format("{}({}, {{", bare_name(type), factory ? inner(factory) : "None"),
          mapping_items(types_, object, most_items()), "})");
  }

  void deque(Object object, const Type& type) {
    const auto [items, size, max_length] = read_deque(python_, object, most_items());
    objects(bare_name(type) + "([", items,
            max_length < 0 ? "])" : fmt::format("], maxlen={})", max_length), size);
  }

  void set(Object object, const Type& type) {
    const Items items = set_items(python_, object, most_items());
    if (items.total == 0) {
      out_ += type.name + "()";
    } else {
      const bool plain = type.is_native() && type.name == "set";
      table(plain ? "{" : type.name + "({", items, plain ? "}" : "})",
            [&](const Item& item) { write(item.key); });
    }
  }

  // No header has its structure, which starts with the start, the stop and the step.
  void range(Object object, const Type& /*type*/) {
    auto parts = python_.memory.read_array<Object>(object + layout_.object.header_size, 3);
    if (read_unsigned(python_, parts[2]) == 1) parts.pop_back();
    objects("range(", parts, ")");
  }

  void slice(Object object, const Type& /*type*/) {
    const auto parts = python_.read(object, layout_.holder.slice);
    objects("slice(", {parts.begin(), parts.end()}, ")");
  }

  void exception(Object object, const Type& type) {
    const Object arguments = python_.read(object, layout_.holder.exception_arguments);
    objects(bare_name(type) + "(", sequence_items(python_, arguments, most_items()), ")");
  }

  std::string function_name(Object function) const {
    return printable(read_str(python_, python_.read(function, layout_.function.qualified_name)));
  }

  void function(Object object, const Type& /*type*/) {
    out_ += fmt::format("<function {} at {}>", function_name(object), hex(object));
  }

  void builtin(Object object, const Type& /*type*/) {
    const Address definition = python_.read(object, layout_.builtin.definition);
    const std::string name =
        python_.memory.read_string(python_.memory.read<Address>(definition), 256);
    const Object self = python_.read(object, layout_.builtin.self);
    out_ += !self || types_.of(self).derives_from("module")
                ? fmt::format("<built-in function {}>", name)
                : fmt::format("<built-in method {} of {} object at {}>", name, types_.of(self).name,
                              hex(self));
  }

  void method(Object object, const Type& /*type*/) {
    const Object function = python_.read(object, layout_.method.function);
    const bool named = types_.of(function).derives_from("function");
    objects(fmt::format("<bound method {} of ", named ? function_name(function) : "?"),
            {python_.read(object, layout_.method.self)}, ">");
  }

  void class_object(Object object, const Type& /*type*/) {
    out_ += fmt::format("<class '{}'>", types_.full_name(object));
  }

  void module(Object object, const Type& /*type*/) {
    const auto literal = [&](std::string_view key) {
      const Object value = types_.own_attribute(object, key);
      const bool is_str = value && has_type_flag(python_, value, layout_.type_flag.is_str);
      return is_str ? str_literal(read_code_points(python_, value, 4096)) : "";
    };
    const Object spec = types_.own_attribute(object, "__spec__");
    const Object origin = spec ? types_.own_attribute(spec, "origin") : Object();
    std::string place = literal("__file__");
    if (!place.empty()) place = " from " + place;
    for (const std::string_view kind : {"built-in", "frozen"}) {
      if (origin && str_equals(python_, origin, kind)) place = fmt::format(" ({})", kind);
    }
    const Object loader = types_.own_attribute(object, "__loader__");
    if (loader && types_.of(loader).derives_from("type") &&
        types_.full_name(loader).ends_with(".BuiltinImporter")) {
      place = " (built-in)";
    }
    out_ += fmt::format("<module {}{}>", literal("__name__"), place);
  }

  void cell(Object object, const Type& /*type*/) {
    const Object content = python_.read(object, layout_.holder.cell);
    out_ += fmt::format(
        "<cell at {}: {}>", hex(object),
        content ? fmt::format("{} object at {}", types_.of(content).name, hex(content)) : "empty");
  }

  void instance(Object object, const Type& type) {
    if (enum_member(object, type)) return;
    const auto attributes = presenters_.attributes ? presenters_.attributes(object, most_items())
                                                   : types_.attributes(object, most_items());
    if (attributes.found.empty() && attributes.complete) {
      out_ += fmt::format("<{} object at {}>", types_.full_name(type.address), hex(object));
    } else {
      call(bare_name(type), attributes);
    }
  }

  Types& types_;
  const Python& python_;
  const Layout& layout_;
  const Presenters& presenters_;
  size_t length_;
  std::string out_;
  Extent counted_;  // how much of out_ is_full() has seen
  std::vector<Object> open_;
  std::vector<LongPart> long_parts_;
  bool ends_with_huge_integer_ = false;
};

}  // namespace

std::string repr(Types& types, const Presenters& presenters, Object object, size_t length) {
  return Writer(types, presenters, length).text_of(object);
}

}  // namespace pyext::cpython
