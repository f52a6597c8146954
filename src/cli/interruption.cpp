#include "cli/interruption.h"

#include <atomic>
#include <chrono>

#include "base/error.h"
#include "cli/terminal.h"

namespace quern::cli {
namespace {

std::atomic<bool> got_ctrl_c = false;
std::atomic<bool> must_terminate = false;
std::atomic<std::chrono::steady_clock::time_point> ctrl_c_time;

}  // namespace

void on_ctrl_c() {
  // Programs such as timeout pass one signal on twice, sooner than a finger could.
  constexpr std::chrono::milliseconds echo(50);
  const auto now = std::chrono::steady_clock::now();
  if (got_ctrl_c && now - ctrl_c_time.load() > echo)
    leave_at_once("\nerror: cancelled at once by a second Ctrl-C\n");
  if (got_ctrl_c) return;
  ctrl_c_time = now;
  got_ctrl_c = true;
}

void on_request_to_terminate() { must_terminate = true; }

void on_unreadable_mapping() {
  leave_at_once(
      "\nerror: a model's file was cut short or became unreadable while in use: run the command again\n");
}

bool interrupted() { return got_ctrl_c || must_terminate; }

void check_interruption() {
  if (interrupted()) fail(Code::cancelled, "cancelled");
}

bool dismiss_interruption() {
  got_ctrl_c = false;
  return !must_terminate;
}

}  // namespace quern::cli
