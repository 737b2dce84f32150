// Spells the values of a graph as the C library reads them.
#pragma once
#include <cmath>
#include <iomanip>
#include <limits>
#include <locale>
#include <map>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

namespace hipdnn_frontend::graph::detail {

// JSON is text that is spelt already.
struct JSON {
  std::string text;
};
using Object = std::map<std::string, JSON>;

inline JSON spell(JSON value) { return value; }
inline JSON spell(bool value) { return {value ? "true" : "false"}; }

inline JSON spell(const std::string& value) {
  const char* const digits = "0123456789abcdef";
  std::string text = "\"";
  for (const unsigned char c : value) {
    if (c < ' ' || c == '"' || c == '\\')
      text += std::string("\\u00") + digits[c / 16] + digits[c % 16];
    else
      text += static_cast<char>(c);
  }
  return {text + '"'};
}

// An enum is its number.
template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number> || std::is_enum_v<Number>>>
JSON spell(Number value) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(value)) return spell(std::string(std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf"));
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text << std::setprecision(std::numeric_limits<double>::max_digits10) << static_cast<double>(value);
    return {text.str()};
  } else {
    return {std::to_string(static_cast<long long>(value))};
  }
}

template <class Item>
JSON spell(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + spell(item).text;
  return {"[" + text + "]"};
}

inline JSON spell(const Object& members) {
  std::string text;
  for (const auto& [key, value] : members) text += (text.empty() ? "" : ", ") + spell(key).text + ": " + value.text;
  return {"{" + text + "}"};
}

}  // namespace hipdnn_frontend::graph::detail
