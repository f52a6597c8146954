// The chat page, which the build takes from web/page.
#pragma once

#include <optional>
#include <string_view>

#include "server/http.h"

namespace quern::server {

std::optional<Response> page_file(std::string_view path);

}  // namespace quern::server
