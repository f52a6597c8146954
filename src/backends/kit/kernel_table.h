// A device's named kernels, fusions and layouts. Lowering must ask for a row before it uses one, so the
// table, the refusals, the profile and the conformance suite cannot disagree.
#pragma once

#include <quern/plugin.h>

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace quern::kit {

using KernelId = int32_t;

// The row of every step that touches a cache in bytes, which answers for that rounding.
inline constexpr std::string_view byte_cache_row = "layout.byte_cache";

class KernelTable {
 public:
  KernelTable() = default;
  KernelTable(const KernelTable&) = delete;
  KernelTable& operator=(const KernelTable&) = delete;

  // `unavailable`, if any, must outlive this.
  void add(std::string name, std::string op, int32_t role = QUERN_ROLE_KERNEL,
           int32_t rounds = QUERN_ROUNDS_NOTHING, const char* unavailable = nullptr);

  void add_byte_cache() {
    add(std::string(byte_cache_row), "byte_kv_cache", QUERN_ROLE_LAYOUT, QUERN_ROUNDS_INPUT_TO_INT8);
  }
  std::span<const quern_plugin_kernel> rows() const { return rows_; }
  std::optional<KernelId> find(std::string_view name) const;

 private:
  std::map<std::string, KernelId, std::less<>> ids_;
  std::deque<std::string> ops_;
  std::vector<quern_plugin_kernel> rows_;
};

// The rows that one compilation may use.
class Switches {
 public:
  // Both must outlive this.
  Switches(const KernelTable& table, const uint8_t* switched_off)
      : table_(&table), switched_off_(switched_off) {}

  // Nothing for a row that is switched off, unavailable or not in the table.
  std::optional<KernelId> usable(std::string_view name) const;
  // For a row that refusal() has passed.
  KernelId required(std::string_view name) const;
  // Why a node that needs this row cannot run; empty if it can.
  std::string refusal(std::string_view name) const;

 private:
  const KernelTable* table_;
  const uint8_t* switched_off_;
};

}  // namespace quern::kit
