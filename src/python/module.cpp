// quern._native: the C API as python/quern needs it. _native.pyi there describes it.
#include "python/closable.h"
#include "python/loading.h"

namespace quern::python {
namespace {

void raise_quern_error(const std::exception_ptr& thrown, void* error_for) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised =
        nb::handle(static_cast<PyObject*>(error_for))(static_cast<int>(error.code()), as_str(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

nb::str describe_runtime(nb::handle listener) {
  Call call(listener);
  client::Returned<char> json;
  call.run([&] {
    const quern_runtime_options options{sizeof options, call.reporter()};
    const auto runtime = client::make<client::Runtime>(quern_runtime_create, &options);
    json = client::make<client::Returned<char>>(quern_runtime_describe, runtime.get());
  });
  return as_str(json.get());
}

}  // namespace
}  // namespace quern::python

NB_MODULE(_native, module) {  // NOLINT(readability-identifier-naming)
  using namespace quern::python;
  nb::set_leak_warnings(false);  // a daemon thread may hold a model to the end
  nb::object error_for = nb::module_::import_("quern._errors").attr("error_for");
  nb::register_exception_translator(raise_quern_error, error_for.release().ptr());

  module.def("version", quern_version);
  module.def("describe_runtime", describe_runtime);
  module.def("note_fork", [] { ++forks; });
  bind_text(module);
  bind_embedding(module);
  bind_speech(module);
}
