#include "backends/kit/kernel_table.h"

#include "base/error.h"

namespace quern::kit {

void KernelTable::add(std::string name, std::string op, int32_t role, int32_t rounds,
                      const char* unavailable) {
  const auto [row, is_new] = ids_.emplace(std::move(name), static_cast<KernelId>(rows_.size()));
  if (!is_new) fail(Code::internal, "the kernel table has {} twice", row->first);
  rows_.push_back({row->first.c_str(), ops_.emplace_back(std::move(op)).c_str(), role, rounds, unavailable});
}

std::optional<KernelId> KernelTable::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<KernelId> Switches::usable(std::string_view name) const {
  const std::optional<KernelId> id = table_->find(name);
  return id && switched_off_[*id] == 0 && table_->rows()[*id].unavailable == nullptr ? id : std::nullopt;
}

KernelId Switches::required(std::string_view name) const {
  const std::optional<KernelId> id = usable(name);
  if (!id) fail(Code::internal, "a node was accepted although {}", refusal(name));
  return *id;
}

std::string Switches::refusal(std::string_view name) const {
  const std::optional<KernelId> id = table_->find(name);
  if (!id) return fmt::format("it has no kernel for {}", name);
  if (const char* reason = table_->rows()[*id].unavailable)
    return fmt::format("{} is unavailable: {}", name, reason);
  return switched_off_[*id] == 0 ? "" : fmt::format("{} is switched off", name);
}

}  // namespace quern::kit
