#include "base/descriptor.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "base/windows/win32.h"

namespace quern {
namespace {

// A network's drive refuses much larger requests.
DWORD one_request(size_t bytes) { return static_cast<DWORD>(std::min<size_t>(bytes, 16 << 20)); }

int64_t read_from(HANDLE handle, std::span<char> bytes, OVERLAPPED* position) {
  DWORD count = 0;
  if (ReadFile(handle, bytes.data(), one_request(bytes.size()), &count, position) != 0) return count;
  return GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE ? 0 : -1;
}

Code code_of(DWORD number) {
  switch (number) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME: return Code::not_found;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return Code::out_of_memory;
    default: return Code::io;
  }
}

}  // namespace

Failure last_failure() {
  const DWORD number = GetLastError();
  if (number == ERROR_SHARING_VIOLATION) return {Code::io, "another program has it open: close that first"};
  return {code_of(number), system_message(number)};
}

Descriptor Descriptor::for_reading(const Path& path) {
  return open_shared(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);  // a folder too
}

Descriptor Descriptor::for_appending(const Path& path) {
  Descriptor file = open_shared(path, GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
  if (file.is_open() && SetFilePointerEx(handle_of(file), {}, nullptr, FILE_END) == 0) return Descriptor();
  return file;
}

Descriptor Descriptor::nameless_in(const Path& folder) {
  const Path path = folder / fmt::format("quern-{:08x}.tmp", std::random_device()());
  return open_shared(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                     FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
}

std::optional<Descriptor::Status> Descriptor::status() const {
  if (!is_open()) return std::nullopt;
  if (GetFileType(handle_of(*this)) != FILE_TYPE_DISK) return Status{Kind::stream};
  FILE_STANDARD_INFO facts = {};
  if (GetFileInformationByHandleEx(handle_of(*this), FileStandardInfo, &facts, sizeof facts) == 0)
    return std::nullopt;
  return Status{facts.Directory != 0 ? Kind::folder : Kind::file, facts.EndOfFile.QuadPart};
}

int64_t Descriptor::read_at(int64_t offset, std::span<char> bytes) const {
  OVERLAPPED position = {};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return read_from(handle_of(*this), bytes, &position);
}

// A pipe cannot be waited for, only asked. What cannot be asked is read, which says why.
std::optional<int64_t> Descriptor::read_within(int milliseconds, std::span<char> bytes) const {
  const auto start = std::chrono::steady_clock::now();
  DWORD waiting = 0;
  while (PeekNamedPipe(handle_of(*this), nullptr, 0, nullptr, &waiting, nullptr) != 0 && waiting == 0) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > std::chrono::milliseconds(milliseconds)) return std::nullopt;
    Sleep(waited < std::chrono::milliseconds(2) ? 0 : 1);  // which may last 16 ms, too long for a busy writer
  }
  return read_from(handle_of(*this), bytes, nullptr);
}

bool Descriptor::write(std::string_view bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    if (WriteFile(handle_of(*this), bytes.data(), one_request(bytes.size()), &written, nullptr) == 0)
      return false;
  }
  return true;
}

bool Descriptor::write_to_stream(std::string_view bytes) const { return write(bytes); }

bool Descriptor::clear() const {
  return SetFilePointerEx(handle_of(*this), {}, nullptr, FILE_BEGIN) != 0 &&
         SetEndOfFile(handle_of(*this)) != 0;
}

bool Descriptor::flush_to_disk() const { return FlushFileBuffers(handle_of(*this)) != 0; }

bool Descriptor::close() { return CloseHandle(LongToHandle(std::exchange(native_, -1))) != 0; }

// std::filesystem would take a network share for a folder of this drive.
Path real_path(const Path& path) { return final_path(full_path(path)); }

// A virus scanner holds a new file for a moment.
bool replace_file(const Path& from, const Path& to) {
  for (int tries = 1; MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) == 0; ++tries) {
    const bool may_be_held =
        GetLastError() == ERROR_SHARING_VIOLATION || GetLastError() == ERROR_ACCESS_DENIED;
    if (!may_be_held) return false;
    if (tries == 20) {
      // Windows denies access to a file that is only in use.
      const bool is_writable = (GetFileAttributesW(to.c_str()) & FILE_ATTRIBUTE_READONLY) == 0;
      SetLastError(is_writable ? ERROR_SHARING_VIOLATION : ERROR_ACCESS_DENIED);
      return false;
    }
    Sleep(50);
  }
  return true;
}

// The C library would give a link's own size.
std::optional<uint64_t> size_on_disk(const Path& path) {
  const auto status = open_shared(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING).status();
  if (!status || status->kind != Descriptor::Kind::file) return std::nullopt;
  return status->size;
}

}  // namespace quern
