#include "base/numbers.h"

#include <cerrno>
#include <cmath>
#include <cstdlib>

namespace quern {

std::from_chars_result parse_number(std::string_view text, double& number) {
#ifdef __cpp_lib_to_chars
  return std::from_chars(text.data(), text.data() + text.size(), number);
#else
  // strtod would also take spaces, a plus sign and hexadecimal.
  const std::string copy(text.starts_with('+') ? "" : text.substr(0, text.find_first_of("xX \t\n\v\f\r")));
  char* end = nullptr;
  errno = 0;
  number = std::strtod(copy.c_str(), &end);
  const bool is_lost = errno == ERANGE && (number == 0 || std::isinf(number));
  return {text.data() + (end - copy.c_str()), end == copy.c_str() ? std::errc::invalid_argument
                                              : is_lost           ? std::errc::result_out_of_range
                                                                  : std::errc()};
#endif
}

std::string with_commas(uint64_t value) {
  std::string text = std::to_string(value);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

}  // namespace quern
