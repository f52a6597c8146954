// For each system's handlers of signals. Every function is safe inside one.
#pragma once

#include <string_view>

namespace quern::cli {

void on_ctrl_c();
void on_request_to_terminate();
[[noreturn]] void on_unreadable_mapping();

// The system's part. No destructor runs, so a file being written stays under its temporary name.
[[noreturn]] void leave_at_once(std::string_view message);

}  // namespace quern::cli
