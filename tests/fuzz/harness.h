// What the fuzzers share.
#pragma once

#include <string_view>
#include <vector>

#include "base/file.h"

namespace quern::fuzz {

// Each fuzzer defines it. It may throw Error, with any code but `internal` and `out_of_memory`; anything else
// is a finding.
void try_input(std::string_view input);

// A finding unless it `holds`.
void require(bool holds, const char* promise);

// An input that stands for several files has "\n====\n" between them. There is always at least one part.
std::vector<std::string_view> split_parts(std::string_view input);

// A folder of this process's own, which is empty at the start of each input.
const Path& folder();
Path write_file(std::string_view name, std::string_view content);

}  // namespace quern::fuzz
