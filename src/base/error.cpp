#include "base/error.h"

#include <filesystem>
#include <new>

namespace quern {

void fail_formatted(Code code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::out_of_memory, "out of memory: close other programs, or use a smaller model or context"};
  } catch (const std::filesystem::filesystem_error& error) {
    return {Code::io, error.what()};
  } catch (const std::exception& error) {
    return {Code::internal, fmt::format("internal error: {}", error.what())};
  } catch (...) {
    return {Code::internal, "internal error of an unknown kind"};
  }
}

}  // namespace quern
