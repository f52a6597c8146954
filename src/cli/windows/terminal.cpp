// A console speaks UTF-16, whatever its code page. Files and pipes get their bytes unchanged.
#include "cli/terminal.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/windows/win32.h"
#include "cli/interruption.h"

// After windows.h, which it needs.
#include <shellapi.h>

namespace quern::cli {
namespace {

std::atomic<HANDLE> being_read = nullptr;
std::optional<DWORD> mode_before;  // of the console, if that has been changed

HANDLE handle_of_stream(Stream stream) {
  constexpr std::array names = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  return GetStdHandle(names[static_cast<size_t>(stream)]);
}

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode) != 0;
}

void restore_console() {
  if (mode_before) SetConsoleMode(handle_of_stream(Stream::diagnostics), *mode_before);
}

// On a thread of its own.
BOOL WINAPI on_console_event(DWORD event) {
  event == CTRL_C_EVENT ? on_ctrl_c() : on_request_to_terminate();
  // A read may be just about to begin.
  for (int tries = 0; tries < 10 && interrupted(); ++tries) {
    if (HANDLE file = being_read) CancelIoEx(file, nullptr);
    Sleep(10);
  }
  // After the others, Windows ends the process as soon as this returns, or in a few seconds.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

LONG WINAPI on_fault(EXCEPTION_POINTERS* fault) {
  if (fault->ExceptionRecord->ExceptionCode == EXCEPTION_IN_PAGE_ERROR) on_unreadable_mapping();
  return EXCEPTION_CONTINUE_SEARCH;
}

bool write_all(Stream stream, std::string_view text) {
  constexpr size_t most_at_once = 16384;
  HANDLE handle = handle_of_stream(stream);
  DWORD written = 0;
  if (!is_console(handle)) {
    for (; !text.empty(); text.remove_prefix(written)) {
      if (WriteFile(handle, text.data(), std::min(text.size(), most_at_once), &written, nullptr) == 0)
        return false;
    }
    return true;
  }
  const std::wstring wide = to_utf16(text);
  for (std::wstring_view rest = wide; !rest.empty(); rest.remove_prefix(written)) {
    size_t count = std::min(rest.size(), most_at_once);
    if (count < rest.size() && IS_HIGH_SURROGATE(rest[count - 1])) --count;
    if (WriteConsoleW(handle, rest.data(), count, &written, nullptr) == 0) return false;
  }
  return true;
}

[[noreturn]] void fail_on_stream(std::string_view action, std::string_view name) {
  const Failure failure = last_failure();
  fail(Code::io, "cannot {} {}: {}", action, name, failure.reason);
}

// These two return nothing if Ctrl-C ended the wait, and no bytes at the end.
std::optional<std::string> read_line(HANDLE console, std::string_view name) {
  std::wstring line(longest_terminal_line + 2, L'\0');
  DWORD count = 0;
  if (ReadConsoleW(console, line.data(), line.size(), &count, nullptr) == 0 &&
      GetLastError() != ERROR_OPERATION_ABORTED) {
    fail_on_stream("read", name);
  }
  if (count == 0) return std::nullopt;
  line.resize(count);
  if (line.starts_with(L'\x1A')) return "";  // Ctrl-Z
  if (line.ends_with(L"\r\n")) line.erase(line.size() - 2, 1);
  return from_utf16(line);
}

std::optional<std::string> read_bytes(HANDLE file, std::string_view name) {
  std::string bytes(size_t{1} << 16, '\0');
  DWORD count = 0;
  if (ReadFile(file, bytes.data(), bytes.size(), &count, nullptr) != 0) {
    // A pipe that can still be asked has a writer, which wrote nothing.
    if (count == 0 && PeekNamedPipe(file, nullptr, 0, nullptr, nullptr, nullptr) != 0) return std::nullopt;
    return bytes.substr(0, count);
  }
  if (GetLastError() == ERROR_OPERATION_ABORTED) return std::nullopt;
  if (GetLastError() != ERROR_BROKEN_PIPE && GetLastError() != ERROR_HANDLE_EOF) fail_on_stream("read", name);
  return "";
}

HANDLE handle_to_read(const Descriptor& file) {
  return file.is_open() ? handle_of(file) : handle_of_stream(Stream::input);
}

}  // namespace

void leave_at_once(std::string_view message) {
  write_diagnostics(message);
  restore_console();
  TerminateProcess(GetCurrentProcess(), 1);
  std::_Exit(1);
}

// Those of main() are in the code page, which lacks most letters.
std::vector<std::string> program_arguments(std::span<char*> /*of_main*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> words(CommandLineToArgvW(GetCommandLineW(), &count),
                                                              LocalFree);
  if (!words) throw std::bad_alloc();
  std::vector<std::string> arguments;
  for (int index = 1; index < count; ++index) arguments.push_back(from_utf16(words.get()[index]));
  return arguments;
}

void take_over_signals() {
  SetConsoleCtrlHandler(on_console_event, TRUE);
  AddVectoredExceptionHandler(0, on_fault);
  SetDllDirectoryW(L"");  // or what a GPU's driver loads could come from the working directory
  // The progress bar erases its line with an escape sequence.
  HANDLE console = handle_of_stream(Stream::diagnostics);
  if (DWORD mode = 0; GetConsoleMode(console, &mode) != 0) {
    SetConsoleMode(console, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    mode_before = mode;
    std::atexit(restore_console);
  }
}

// The program's file gives every thread that much: see cmake/windows.cmake.
void widen_thread_stacks() {}

bool is_terminal(Stream stream) { return is_console(handle_of_stream(stream)); }

int terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen = {};
  return GetConsoleScreenBufferInfo(handle_of_stream(Stream::diagnostics), &screen) != 0 ? screen.dwSize.X
                                                                                         : 80;
}

void write_output(std::string_view text) {
  if (!write_all(Stream::output, text)) fail_on_stream("write to", "standard output");
}

void write_diagnostics(std::string_view text) noexcept {
  try {
    write_all(Stream::diagnostics, text);
  } catch (const std::bad_alloc&) {
    return;
  }
}

InputFile::InputFile(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  if (path == "-") return;
  file_ = Descriptor::for_reading(path_from_utf8(path));
  const auto status = file_.status();
  if (!status) fail_on_stream("open", name_);
  if (status->kind == Descriptor::Kind::folder)
    fail(Code::io, "cannot read {}: it is a folder; name a file", name_);
}

std::string InputFile::read_some() {
  HANDLE file = handle_to_read(file_);
  being_read = file;
  const std::unique_ptr<void, void (*)(void*)> done(this, [](void*) { being_read = nullptr; });
  while (!at_end_) {
    check_interruption();
    auto bytes = is_console(file) ? read_line(file, name_) : read_bytes(file, name_);
    if (bytes && !bytes->empty()) return std::move(*bytes);
    at_end_ = bytes.has_value();
    if (!at_end_) Sleep(20);  // Ctrl-C ends a console's read before its handler runs
  }
  return {};
}

bool InputFile::has_more_waiting() const {
  Sleep(20);
  std::array<INPUT_RECORD, 64> events;
  DWORD count = 0;
  if (PeekConsoleInputW(handle_to_read(file_), events.data(), events.size(), &count) == 0) return false;
  return std::ranges::any_of(std::span(events).first(count), [](const INPUT_RECORD& event) {
    const KEY_EVENT_RECORD& key = event.Event.KeyEvent;
    return event.EventType == KEY_EVENT && key.bKeyDown != 0 && key.uChar.UnicodeChar != 0;
  });
}

}  // namespace quern::cli
