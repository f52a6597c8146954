// The opaque types of quern/graph.h. Like those of handles.h, each shares in all that it needs.
#pragma once

#include <quern/graph.h>

#include <memory>
#include <string>
#include <vector>

#include "api/graph_ops.h"
#include "api/graph_tensors.h"
#include "runtime/instance.h"

struct quern_tensors {
  quern::api::NamedTensors named;
};

struct quern_graph {
  quern_graph(const std::string& label, quern::api::NamedTensors named)
      : name(label), tensors(std::move(named)), builder(label) {}

  std::string name;
  quern::api::NamedTensors tensors;  // the source of all its weights
  quern::api::UserBuilder builder;
  std::vector<quern::ir::Value> outputs;
  std::vector<quern::ir::Dim> extents;  // those that depend on a symbol, and that the caller has been given

  // Fails if it has no outputs.
  quern::ir::Graph finish() const;
};

struct quern_program {
  std::shared_ptr<const quern::Program> program;
};

struct quern_instance {
  quern::Instance instance;
};
