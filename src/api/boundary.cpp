#include "api/boundary.h"

#include <quern/diagnose.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/numbers.h"

struct quern_error {
  std::string message;
};

namespace quern::api {
namespace {

QUERN_ENDS_WITH(quern_reporter, on_progress);
QUERN_ENDS_WITH(quern_runtime_options, remote_insecure);
QUERN_ENDS_WITH(quern_source_options, type);
QUERN_ENDS_WITH(quern_adapter_options, last_layer);
// NOLINTNEXTLINE(bugprone-sizeof-expression): the pointer's size is meant
QUERN_ENDS_WITH(quern_convert_options, reporter);
QUERN_ENDS_WITH(quern_tokenizer_options, chat_template);
QUERN_ENDS_WITH(quern_tokenizer_info, has_chat_template);
QUERN_ENDS_WITH(quern_token_event, reused_tokens);
QUERN_ENDS_WITH(quern_model_options, flags);
QUERN_ENDS_WITH(quern_model_info, weight_bytes);
QUERN_ENDS_WITH(quern_context_options, threads);
QUERN_ENDS_WITH(quern_batch, top_tokens);
QUERN_ENDS_WITH(quern_generate_options, likeliest_count);
QUERN_ENDS_WITH(quern_generate_result, generation_seconds);
QUERN_ENDS_WITH(quern_check_options, formats);
QUERN_ENDS_WITH(quern_verify_options, cache_type);

static_assert(static_cast<int>(Code::internal) == QUERN_INTERNAL_ERROR);

// For when not even an error can be allocated.
quern_error last_resort{"out of memory"};

// Fails for a size that no version of a struct could have.
size_t stated_size(const void* theirs, const char* name) {
  constexpr size_t largest_struct = 4096;
  const auto size = load_unaligned<size_t>(theirs);
  if (size == 0 || size > largest_struct || size % sizeof(size_t) != 0) {
    fail(Code::invalid_argument, "{}.size is {}: set it to the size of the struct", name, size);
  }
  return size;
}

void* copy_with_zero(const void* bytes, size_t size) {
  auto* copy = static_cast<char*>(std::malloc(size + 1));
  if (copy == nullptr) {
    fail(Code::out_of_memory, "out of memory: {} bytes are needed for the result", with_commas(size + 1));
  }
  *std::copy_n(static_cast<const char*>(bytes), size, copy) = '\0';
  return copy;
}

}  // namespace

quern_status report_current_error(quern_error** error) noexcept {
  try {
    const Error failure = current_error();
    if (error != nullptr) *error = new quern_error{failure.what()};
    return static_cast<quern_status>(failure.code());
  } catch (...) {
    if (error != nullptr) *error = &last_resort;
    return QUERN_OUT_OF_MEMORY;
  }
}

void check_flags(uint64_t flags, uint64_t known) {
  if ((flags & ~known) != 0) {
    fail(Code::invalid_argument, "the flags {:#x} are unknown to quern {}", flags & ~known, quern_version());
  }
}

std::optional<bool> read_switch(int64_t value, const char* name) {
  if (value < QUERN_DEFAULT || value > QUERN_OFF)
    fail(Code::invalid_argument, "{} is {}: give QUERN_DEFAULT, QUERN_ON or QUERN_OFF", name, value);
  return value == QUERN_DEFAULT ? std::nullopt : std::optional(value == QUERN_ON);
}

void read_sized(const void* theirs, void* ours, size_t our_size, const char* name) {
  const std::string_view bytes(static_cast<const char*>(theirs), stated_size(theirs, name));
  if (bytes.find_first_not_of('\0', our_size) != std::string_view::npos) {
    fail(Code::unsupported, "`{}` sets members that quern {} does not have: use a newer library", name,
         quern_version());
  }
  bytes.copy(static_cast<char*>(ours), our_size);
}

void write_sized(void* theirs, const void* ours, size_t our_size, const char* name) {
  const size_t size = stated_size(theirs, name);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, ours, std::min(size, our_size));
  store_unaligned(theirs, size);
}

Reporter reporter_from(const quern_reporter* reporter) {
  const quern_reporter theirs = read_struct(reporter, "reporter");
  Reporter ours;  // two pointers fit inside a std::function, so a call for each token allocates nothing
  if (theirs.on_warning != nullptr) {
    ours.on_warning = [user = theirs.user, on_warning = theirs.on_warning](std::string_view message) {
      on_warning(user, std::string(message).c_str());
    };
  }
  if (theirs.on_progress != nullptr) {
    ours.on_progress = [user = theirs.user, on_progress = theirs.on_progress](std::string_view what,
                                                                              uint64_t done, uint64_t total) {
      return on_progress(user, std::string(what).c_str(), done, total) != 0;
    };
  }
  return ours;
}

char* hand_over(std::string_view text) {
  return static_cast<char*>(copy_with_zero(text.data(), text.size()));
}

int32_t* hand_over(std::span<const int32_t> tokens) {
  return static_cast<int32_t*>(copy_with_zero(tokens.data(), tokens.size_bytes()));
}

}  // namespace quern::api

const char* quern_version(void) { return QUERN_VERSION; }

const char* quern_error_message(const quern_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void quern_error_free(quern_error* error) {
  if (error != &quern::api::last_resort) delete error;
}

void quern_free(void* memory) { std::free(memory); }
