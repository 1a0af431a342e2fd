// Flags: -static-libstdc++
#include <cstring>
#include <locale>

// std::regex does this for a range of characters.
extern "C" size_t sort_key_size(const char* text) {
  const auto& order = std::use_facet<std::collate<char>>(std::locale());
  return order.transform(text, text + std::strlen(text)).size();
}
