// The page's WebGPU, through requests that web/src/gpu.ts serves.
#include <nlohmann/json.hpp>

#include "backends/webgpu/adapter.h"
#include "backends/webgpu/script.h"
#include "backends/webgpu/wgsl.h"
#include "base/error.h"
#include "base/host.h"
#include "base/numbers.h"

namespace quern::webgpu {
namespace {

using nlohmann::json;

// The reply's "code", or else `code`, is that of a failure.
json ask(const json& request, std::span<const uint8_t> bytes = {}, Code code = Code::device) {
  json reply = json::parse(ask_host(request.dump(), bytes));
  if (reply.contains("error")) throw Error(reply.value("code", code), reply["error"]);
  return reply;
}

// An object of the page's.
struct Handle {
  explicit Handle(int number) : id(number) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { ask_host(fmt::format(R"({{"gpu": "free", "id": {}}})", id)); }

  int id;
};

struct Block final : shaders::Block, Handle {
  using Handle::Handle;
};

int id_of(const shaders::Block* block) { return static_cast<const Block*>(block)->id; }

class Replay final : public shaders::Replay {
 public:
  Replay(int id, std::vector<quern_plugin_event> events) : handle_(id), events_(std::move(events)) {}

  void start() override { ask({{"gpu", "start"}, {"id", handle_.id}}); }
  bool is_done(bool wait) override { return ask({{"gpu", "poll"}, {"id", handle_.id}, {"wait", wait}}); }
  // They take no time: a page has no fine clock.
  std::span<const quern_plugin_event> events() override { return events_; }

 private:
  Handle handle_;
  std::vector<quern_plugin_event> events_;
};

class Driver final : public shaders::Driver {
 public:
  std::unique_ptr<shaders::Block> allocate(int64_t bytes, shaders::Home home,
                                           std::string_view what) override {
    const bool is_outbound = home == shaders::Home::outbound;
    auto block = std::make_unique<Block>(
        ask({{"gpu", "allocate"}, {"bytes", bytes}, {"outbound", is_outbound}, {"what", what}}));
    block->bytes = bytes;
    (is_outbound ? block->is_readable : block->is_writable) = true;
    return block;
  }

  void write(const shaders::Block& block, int64_t offset, int64_t bytes,
             const std::function<void(uint8_t*)>& fill) override {
    std::vector<uint8_t> made(bytes);
    fill(made.data());
    ask({{"gpu", "write"}, {"id", id_of(&block)}, {"offset", offset}}, made);
  }

  void read(const shaders::Block& block, int64_t offset, std::span<uint8_t> target) override {
    ask({{"gpu", "read"}, {"id", id_of(&block)}, {"offset", offset}}, target);
  }

  std::unique_ptr<shaders::Replay> record(const shaders::Commands& commands,
                                          std::span<const shaders::Block* const> blocks,
                                          bool timed) override {
    Script script(commands, blocks, timed);
    const auto window = [&](const shaders::Window& given) {
      return given.bytes == 0 ? json() : json{id_of(blocks[given.block]), given.offset, given.bytes};
    };
    json request = {
        {"gpu", "record"},          {"kernels", json::array()}, {"bindGroups", json::array()},
        {"actions", json::array()}, {"jobBytes", job_bytes},    {"results", window(script.results)}};
    for (const shaders::Kernel& kernel : script.kernels) request["kernels"].push_back(pipeline_of(kernel));
    for (const auto& windows : script.bind_groups) {
      json& group = request["bindGroups"].emplace_back();
      for (const shaders::Window& bound : windows) group.push_back(window(bound));
    }
    json& actions = request["actions"];
    for (const auto& action : script.actions) {
      if (const auto* launch = std::get_if<Script::Dispatch>(&action)) {
        actions.push_back(json::array({"dispatch", launch->kernel, launch->bind_group, launch->job_offset,
                                       launch->groups[0], launch->groups[1]}));
      } else if (const auto* copy = std::get_if<shaders::Copy>(&action)) {
        actions.push_back(json::array({"copy", window(copy->from), window(copy->to)}));
      } else if (std::holds_alternative<shaders::Submit>(action)) {
        actions.push_back(json::array({"submit"}));
      }
    }
    const int id =
        ask(request, {reinterpret_cast<const uint8_t*>(script.jobs.data()), 4 * script.jobs.size()});
    return std::make_unique<Replay>(id, std::move(script.events));
  }

 private:
  // The page builds them side by side, and waits when it records.
  int pipeline_of(const shaders::Kernel& kernel) {
    if (const auto found = pipelines_.find(kernel); found != pipelines_.end()) return found->second.id;
    const int id = ask({{"gpu", "build"}, {"name", kernel.shader}, {"source", source_of(kernel)}});
    return pipelines_.try_emplace(kernel, id).first->second.id;
  }

  std::map<shaders::Kernel, Handle> pipelines_;
};

}  // namespace

std::vector<Adapter> find_adapters() {
  const json told = ask({{"gpu", "describe"}}, {}, Code::not_found);
  const Offer offer = {.description = told["description"],
                       .f16 = told["f16"],
                       .subgroups = told["subgroups"],
                       .dot = told["dot"],
                       .binding_bytes = told["bindingBytes"],
                       .buffer_bytes = told["bufferBytes"],
                       .size = told["size"],
                       .is_preferred = told["size"] != Offer::Size::software};
  return {{offer, [](const shaders::Abilities&) { return std::make_unique<Driver>(); }}};
}

}  // namespace quern::webgpu
