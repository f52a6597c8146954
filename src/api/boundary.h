// What every function of the C API does at its edge: check arguments, catch errors, hand over memory.
#pragma once

#include <quern/quern.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/reporter.h"

// The one build with smaller pointers, the browser's, shows its structs to nobody.
#define QUERN_ENDS_WITH(Struct, member)                                                                   \
  static_assert(sizeof(void*) < 8 || offsetof(Struct, member) + sizeof(Struct::member) == sizeof(Struct), \
                "it ends in padding")

namespace quern::api {

// Turns the exception in flight into a status and, if `error` is not null, an object.
quern_status report_current_error(quern_error** error) noexcept;

template <class Work>
quern_status guarded(quern_error** error, Work work) noexcept {
  try {
    work();
  } catch (...) {
    return report_current_error(error);
  }
  if (error != nullptr) *error = nullptr;
  return QUERN_OK;
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(Code::invalid_argument, "the argument `{}` is NULL", name);
  return pointer;
}

inline std::string_view or_empty(const char* text) { return text == nullptr ? "" : text; }

// An empty array may be null.
template <class T>
std::span<T> required_array(T* pointer, size_t count, const char* name) {
  return {count == 0 ? pointer : required(pointer, name), count};
}

// Where a result goes. It is zero unless the call succeeds.
template <class T>
T& cleared(T* output, const char* name) {
  return *required(output, name) = T{};
}

void check_flags(uint64_t flags, uint64_t known);
// Of a quern_switch. Nothing for QUERN_DEFAULT.
std::optional<bool> read_switch(int64_t value, const char* name);

void read_sized(const void* theirs, void* ours, size_t our_size, const char* name);
void write_sized(void* theirs, const void* ours, size_t our_size, const char* name);

// A caller's struct of any version, as this version's. Null gives zeros.
template <class Struct>
Struct read_struct(const Struct* theirs, const char* name) {
  Struct ours{};
  if (theirs != nullptr) read_sized(theirs, &ours, sizeof ours, name);
  return ours;
}

// Fills a caller's struct of any version, all but its size.
template <class Struct>
void write_struct(Struct* theirs, const Struct& ours, const char* name) {
  write_sized(required(theirs, name), &ours, sizeof ours, name);
}

Reporter reporter_from(const quern_reporter* reporter);

// Copies that the caller frees with quern_free. They are never null.
char* hand_over(std::string_view text);
int32_t* hand_over(std::span<const int32_t> tokens);

}  // namespace quern::api
