#include "cli/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace quern::cli {

std::string plain(const nlohmann::json& value) {
  const auto& text = value.get_ref<const std::string&>();
  const bool has_controls = std::ranges::any_of(text, [](unsigned char c) { return c < ' '; });
  return has_controls ? value.dump() : text;
}

std::string table(std::string_view title, const std::vector<Row>& rows) {
  constexpr size_t widest = 80;  // one long cell should not widen every row
  std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size() - 1);
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
    }
  }
  std::string text = fmt::format("{}:{}\n", title, rows.empty() ? " none" : "");
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      text += fmt::format("  {:<{}}", row[column], widths[column]);
    }
    text += "  " + row.back() + '\n';
  }
  return text;
}

}  // namespace quern::cli
