// What programs and instances need of a graphics API. Any thread may use a driver.
#pragma once

#include <memory>

#include "backends/shaders/commands.h"

namespace quern::shaders {

// The other two are for what passes to and from a device's memory, and shaders never see them.
enum class Home : uint8_t { device, inbound, outbound };

// One allocation.
struct Block {
  virtual ~Block() = default;

  int64_t bytes = 0;
  bool is_writable = false;  // by the host
  bool is_readable = false;
};

// Commands that run any number of times, one run at a time. It waits for that run when it goes.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void start() = 0;
  virtual bool is_done(bool wait) = 0;
  // Of the last run, if it was timed.
  virtual std::span<const quern_plugin_event> events() = 0;
};

class Driver {
 public:
  virtual ~Driver() = default;
  // `what` names it if that fails, and gives the way out.
  virtual std::unique_ptr<Block> allocate(int64_t bytes, Home home, std::string_view what) = 0;
  // fill() makes the bytes: in place, where it can. Runs that start later see them.
  virtual void write(const Block& block, int64_t offset, int64_t bytes,
                     const std::function<void(uint8_t*)>& fill) = 0;
  // What the last run to write the block left there, once it is done.
  virtual void read(const Block& block, int64_t offset, std::span<uint8_t> target) = 0;
  // The blocks must outlive it. If `timed`, steps run one at a time. Fails with Code::unsupported if a kernel
  // cannot be built.
  virtual std::unique_ptr<Replay> record(const Commands& commands, std::span<const Block* const> blocks,
                                         bool timed) = 0;
};

}  // namespace quern::shaders
