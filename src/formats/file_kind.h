// Tells a user what a file really is, when it is not what its name promises.
#pragma once

#include <string>
#include <string_view>

#include "base/printable.h"

namespace quern {

// A file's kind shows within this many.
inline constexpr size_t telling_bytes = 512;

enum class FileKind { gguf, safetensors, json };

// Fails if `content` starts like some other kind of file that ends up under a model's name, such as a Git LFS
// pointer or an error page. Call it once parsing has failed. Errors call the file `name`.
void refuse_other_kind(std::string_view content, const std::string& name, FileKind expected);

}  // namespace quern
