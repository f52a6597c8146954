// What loading any kind of model starts with.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "client/handles.h"
#include "python/interpreter.h"

namespace quern::python {

// The options of a `Request` in _model.py. Zero is the default, as in the C API.
class Loading {
 public:
  Loading(nb::handle request, Call& call);
  Loading(const Loading&) = delete;
  Loading& operator=(const Loading&) = delete;

  // Checks the device, downloads the files if need be, and checks them. These need no GIL.
  void open();
  client::Tokenizer load_tokenizer() const;

  quern_context_options context;
  quern_model_options model;
  client::Runtime runtime;
  client::Source source;

 private:
  std::string name_;
  std::string device_;
  std::string cache_type_;
};

// The members that the info of each kind of model has.
template <class Info>
nb::dict common_facts(const Info& info) {
  nb::dict facts;
  facts["architecture"] = as_str(info.architecture);
  facts["device"] =
      nb::make_tuple(as_str(info.device), as_str(info.device_description), as_str(info.device_variant));
  return facts;
}

void bind_text(nb::module_& module);
void bind_embedding(nb::module_& module);
void bind_speech(nb::module_& module);

}  // namespace quern::python
