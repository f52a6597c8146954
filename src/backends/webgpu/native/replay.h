// A script's bind groups and jobs, which are made once. Its commands must be encoded for each run.
#pragma once

#include <chrono>

#include "backends/webgpu/native/gpu.h"
#include "backends/webgpu/script.h"

namespace quern::webgpu {

class Replay final : public shaders::Replay {
 public:
  Replay(Gpu& gpu, Script script, std::span<const shaders::Block* const> blocks);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() override { wait_for_run(); }

  void start() override;
  bool is_done(bool wait) override;
  std::span<const quern_plugin_event> events() override;

 private:
  const Buffer& buffer(const shaders::Window& window) const;
  void make_bind_groups();
  void encode();
  void map(WGPUBuffer buffer, int64_t bytes);
  void wait_for_run();

  Gpu& gpu_;
  Script script_;
  std::vector<const shaders::Block*> blocks_;
  std::vector<WGPUComputePipeline> pipelines_;
  Owned<WGPUBuffer> jobs_;
  std::vector<Owned<WGPUBindGroup>> bind_groups_;
  Owned<WGPUQuerySet> clock_;  // null unless it is timed
  Owned<WGPUBuffer> ticks_, readable_ticks_;
  std::vector<Owned<WGPUCommandBuffer>> encoded_;
  int64_t runs_ = 0;
  // Of the last run.
  WGPUSubmissionIndex submission_ = 0;
  std::atomic<int> awaited_ = 0;  // callbacks
  std::atomic<bool> has_failed_ = false;
  std::chrono::steady_clock::time_point started_, ended_;
};

}  // namespace quern::webgpu
