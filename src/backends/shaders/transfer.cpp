#include "backends/shaders/transfer.h"

#include "base/numbers.h"

namespace quern::shaders {
namespace {

void copy_now(Driver& driver, const Block& from, const Block& to, int64_t to_offset, int64_t bytes) {
  const Commands commands = {{Copy{{0, 0, bytes}, {1, to_offset, bytes}}, Barrier{.with_copies = true}}};
  const auto replay = driver.record(commands, std::array{&from, &to}, false);
  replay->start();
  replay->is_done(true);
}

}  // namespace

void Uploader::write(const Block& block, int64_t offset, int64_t bytes,
                     const std::function<void(uint8_t*)>& fill) {
  if (block.is_writable) return driver_.write(block, offset, bytes, fill);
  std::unique_ptr<Block> stage;
  if (const std::lock_guard lock(mutex_); !idle_stages_.empty()) {
    stage = std::move(idle_stages_.back());
    idle_stages_.pop_back();
  }
  if (!stage || stage->bytes < bytes)
    stage = driver_.allocate(round_up(bytes, 1 << 20), Home::inbound, "loading weights");
  driver_.write(*stage, 0, bytes, fill);
  copy_now(driver_, *stage, block, offset, bytes);
  const std::lock_guard lock(mutex_);
  idle_stages_.push_back(std::move(stage));
}

void Uploader::free_stages() {
  const std::lock_guard lock(mutex_);
  idle_stages_.clear();
}

std::vector<uint8_t> download(Driver& driver, const Block& block) {
  std::unique_ptr<Block> stage;
  if (!block.is_readable) {
    stage = driver.allocate(block.bytes, Home::outbound, "reading memory back");
    copy_now(driver, block, *stage, 0, block.bytes);
  }
  std::vector<uint8_t> bytes(block.bytes);
  driver.read(stage ? *stage : block, 0, bytes);
  return bytes;
}

}  // namespace quern::shaders
