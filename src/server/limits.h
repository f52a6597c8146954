// What the server refuses to pass. docs/limits.md lists these.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace quern::server {

inline constexpr size_t most_header_bytes = size_t{64} << 10;
inline constexpr size_t most_json_bytes = size_t{16} << 20;
inline constexpr size_t most_form_bytes = size_t{64} << 20;
inline constexpr size_t most_form_fields = 64;

inline constexpr size_t most_json_levels = 60;
inline constexpr size_t most_json_values = size_t{1} << 21;
// An object that keeps its keys in order takes quadratic time to read.
inline constexpr size_t most_keys_in_object = 4096;
inline constexpr size_t most_json_keys = size_t{1} << 18;

inline constexpr int64_t most_choices = 128;
inline constexpr int64_t most_likeliest = 20;
inline constexpr size_t most_stop_strings = 64;
inline constexpr size_t longest_stop_string = 1024;
inline constexpr size_t most_tools = 128;
inline constexpr size_t most_embedding_inputs = 2048;

// Beyond those that the queues have room for.
inline constexpr size_t spare_connections = 1024;
inline constexpr std::chrono::seconds idle_time(60);
// A request has so long to arrive, and a second more for each `slowest_upload` bytes of it.
inline constexpr std::chrono::seconds arrival_time(10);
inline constexpr int64_t slowest_upload = 8192;
inline constexpr std::chrono::seconds longest_stall(30);  // of a client that does not read

}  // namespace quern::server
