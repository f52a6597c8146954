// A client's programs and instances. They check all that a plugin's entries take on trust.
#pragma once

#include <map>

#include "backends/remote/protocol.h"
#include "backends/remote/worker.h"
#include "base/page_buffer.h"
#include "ir/plugin_graph.h"
#include "ir/run_check.h"

namespace quern::remote {

// A graph that has been verified, in the form that plugins take.
struct ReceivedGraph {
  ReceivedGraph(const Request::Graph& message, size_t kernel_count);

  const ir::Graph graph;
  const std::vector<uint8_t> switched_off;
  const PluginGraph view;
};

std::shared_ptr<void> charge_for(const Request::Graph& message, Worker::Account& account);

class HostedProgram {
 public:
  HostedProgram(Worker& worker, Worker::Account& account, const OfferedDevice& device, size_t kernel_count,
                const Request::Graph& message, Reply::Program& facts);

  // All that the program and one instance are charged for, so that what a client plans does fit.
  quern_plugin_memory memory(const Request::Config& config) const;
  void reserve_weights();
  // False if the rows are neither in the request nor in the cache.
  bool load(const Request::Load& request);

 private:
  friend class HostedInstance;

  struct Weight {
    int64_t rows, row_bytes, row_step;
    int64_t rows_left;
    std::map<int64_t, int64_t> loaded;  // from each piece's first row to its end
    int64_t copy_offset;                // if the device reads it in place, and so has no row step
  };

  void describe(Reply::Program& facts);
  quern_plugin_instance_config checked(const Request::Config& config) const;
  int64_t output_bytes(ir::Id output, const Request::Config& config) const;
  Weight& weight_for(const Request::Load& request);

  Worker& worker_;
  Worker::Account& account_;
  const quern_plugin& table_;
  bool works_in_host_memory_ = true;
  int64_t graph_bytes_;
  std::shared_ptr<void> graph_charge_, weight_charge_;
  ReceivedGraph received_;
  std::vector<Weight> weights_;
  int64_t packed_bytes_ = 0;
  int64_t copied_bytes_ = 0;
  PageBuffer copies_;
  bool is_reserved_ = false;
  std::unique_ptr<quern_plugin_program, void (*)(quern_plugin_program*)> handle_;
};

class HostedInstance {
 public:
  HostedInstance(std::shared_ptr<const HostedProgram> program, const Request::Config& config,
                 std::shared_ptr<const HostedInstance> lender);

  void run(const Request::Run& request, Reply& reply);

 private:
  std::shared_ptr<const HostedProgram> program_;
  std::shared_ptr<const HostedInstance> lender_;
  ir::RunCheck check_;
  bool is_profiled_;
  int64_t scratch_bytes_ = 0;
  std::shared_ptr<void> charge_;
  std::vector<PageBuffer> unwanted_;  // for each output, if the device must write it somewhere
  std::unique_ptr<quern_plugin_instance, void (*)(quern_plugin_instance*)> handle_;
};

}  // namespace quern::remote
