#include "server/page.h"

namespace quern::server {

std::optional<Response> page_file(std::string_view path) {
  static constexpr struct {
    std::string_view path;
    const char* type;
    const char* content;
  } files[] = {
#include <page_files.inc>
  };
  for (const auto& file : files) {
    if (file.path != path) continue;
    return Response{.body = file.content,
                    .type = file.type,
                    .headers = {{"Cache-Control", "no-cache"},
                                {"Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'"}}};
  }
  return std::nullopt;
}

}  // namespace quern::server
