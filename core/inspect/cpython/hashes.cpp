#include "inspect/cpython/hashes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

// Numbers hash to their value modulo this prime.
constexpr int kModulusBits = 61;
constexpr uint64_t kModulus = (uint64_t{1} << kModulusBits) - 1;

// -1 means an error in the C API, so no object has that hash.
constexpr Hash kInvalid = ~Hash{0};

Hash made_valid(Hash hash) {
  return hash == kInvalid ? hash - 1 : hash;
}

Hash with_sign(bool negative, uint64_t magnitude) {
  return made_valid(negative ? -magnitude : magnitude);
}

uint64_t multiply_add(uint64_t value, uint64_t factor, uint64_t addend) {
  return static_cast<uint64_t>(((__uint128_t{value} * factor) + addend) % kModulus);
}

// SipHash, by Aumasson and Bernstein.
Hash sip_hash(const StringHash& variant, std::string_view bytes) {
  const auto [k0, k1] = variant.key;
  std::array<uint64_t, 4> v{k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d,
                            k0 ^ 0x6c7967656e657261, k1 ^ 0x7465646279746573};
  const auto mix = [&](uint64_t& sum, uint64_t& rotated, int bits) {
    sum += rotated;
    rotated = std::rotl(rotated, bits) ^ sum;
  };
  const auto run_rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      mix(v[0], v[1], 13);
      v[0] = std::rotl(v[0], 32);
      mix(v[2], v[3], 16);
      mix(v[0], v[3], 21);
      mix(v[2], v[1], 17);
      v[2] = std::rotl(v[2], 32);
    }
  };
  for (size_t at = 0; at <= bytes.size(); at += sizeof(uint64_t)) {
    const std::string_view part = bytes.substr(at, sizeof(uint64_t));
    uint64_t word = 0;
    std::memcpy(&word, part.data(), part.size());
    if (part.size() < sizeof word) word |= uint64_t{bytes.size()} << 56;
    v[3] ^= word;
    run_rounds(variant.rounds_per_word);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  run_rounds(variant.final_rounds);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

Hash hash_with(const StringHash& variant, std::string_view bytes) {
  return bytes.empty() ? 0 : made_valid(sip_hash(variant, bytes));
}

// A str is hashed as it is stored: with 1, 2 or 4 bytes for each character.
std::string stored_form(std::u32string_view text) {
  const char32_t largest = text.empty() ? 0 : std::ranges::max(text);
  const size_t width = std::bit_ceil(static_cast<size_t>(std::bit_width(largest | 1U) + 7) / 8);
  std::string bytes;
  for (const char32_t code : text) {
    for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(code >> (8 * i));
  }
  return bytes;
}

Remote<InterpreterState> newest_interpreter(const Python& python) {
  return python.read(python.runtime, python.layout.runtime.interpreters);
}

}  // namespace

std::optional<StringHash> find_string_hash(const Python& python, Address secret) {
  // The first modules have short names and long ones. Some builds hash short strings differently.
  constexpr size_t kSamples = 6;
  constexpr size_t kLongestName = 256;
  try {
    const auto key = python.memory.read<std::array<uint64_t, 2>>(secret);
    const Object modules =
        python.read(newest_interpreter(python), python.layout.interpreter.modules);
    const std::vector<Item> samples = Dict::of(python, modules).items(kSamples);
    for (const StringHash& variant :
         {StringHash{key, 1, 3, secret}, StringHash{key, 2, 4, secret}}) {
      const auto fits = [&](const Item& item) {
        return hash_with(variant, stored_form(read_code_points(python, item.key, kLongestName))) ==
               static_cast<Hash>(python.read(item.key, python.layout.str.hash));
      };
      if (!samples.empty() && std::ranges::all_of(samples, fits)) return variant;
    }
  } catch (const ReadError& error) {
    log::failure("learn how strings are hashed", error);
    return std::nullopt;  // Python has not started, or has finished.
  }
  return std::nullopt;
}

std::optional<Hash> hash_of_bytes(const Python& python, std::string_view bytes) {
  if (!python.string_hash) return std::nullopt;
  return hash_with(*python.string_hash, bytes);
}

std::optional<Hash> hash_of_str(const Python& python, std::u32string_view text) {
  return hash_of_bytes(python, stored_form(text));
}

Hash hash_of_integer(bool negative, std::span<const uint32_t> digits, uint64_t base) {
  uint64_t remainder = 0;
  for (size_t i = digits.size(); i-- > 0;) remainder = multiply_add(remainder, base, digits[i]);
  return with_sign(negative, remainder);
}

Hash hash_of_float(double value) {
  constexpr uint64_t kInfinity = 314159;
  constexpr int kMantissaBits = 53;
  if (std::isinf(value)) return with_sign(value < 0, kInfinity);
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  const auto mantissa = static_cast<uint64_t>(std::ldexp(fraction, kMantissaBits));
  // 2**61 is 1 modulo the prime, so the exponent counts only modulo 61.
  const int shift = (((exponent - kMantissaBits) % kModulusBits) + kModulusBits) % kModulusBits;
  return with_sign(value < 0, multiply_add(mantissa, uint64_t{1} << shift, 0));
}

Hash hash_of_tuple(const Python& python, std::span<const Hash> items) {
  if (python.layout.minor < 8) {
    Hash hash = 0x345678;
    uint64_t factor = 1'000'003;
    for (size_t i = 0; i < items.size(); ++i) {
      hash = (hash ^ items[i]) * factor;
      factor += 82'520 + (2 * (items.size() - 1 - i));
    }
    return made_valid(hash + 97'531);
  }
  // From 3.8 it is a variant of xxHash64, with three of that algorithm's primes.
  constexpr uint64_t kPrime1 = 0x9e3779b185ebca87;
  constexpr uint64_t kPrime2 = 0xc2b2ae3d27d4eb4f;
  constexpr uint64_t kPrime5 = 0x27d4eb2f165667c5;
  Hash hash = kPrime5;
  for (const Hash item : items) hash = std::rotl(hash + (item * kPrime2), 31) * kPrime1;
  hash += items.size() ^ kPrime5 ^ 3'527'539;
  return hash == kInvalid ? 1'546'275'796 : hash;
}

Hash hash_of_identity(Address object) {
  return made_valid(std::rotr(object.value(), 4));
}

Hash hash_of_none(const Python& python) {
  if (python.layout.minor >= 12) return 0xfca86420;
  const Object builtins = find_module(python, newest_interpreter(python), "builtins");
  return hash_of_identity(Dict::attributes_of(python, builtins).get("None"));
}

}  // namespace pyext::cpython
