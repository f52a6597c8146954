#pragma once

#include <cstddef>
#include <ctime>
#include <span>
#include <string>

namespace quern {

// The date and time now, in the user's time zone. Unlike std::localtime, it is safe on any thread.
std::tm local_time();

// As std::strftime, and on every system with C99's codes and the flag that drops padding, as in "%-d".
size_t format_time(std::span<char> text, const std::string& pattern, const std::tm& time);

}  // namespace quern
