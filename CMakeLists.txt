cmake_minimum_required(VERSION 3.25)
project(quern VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "A portable inference runtime")

option(QUERN_BUILD_TESTS "Build the tests" OFF)
option(QUERN_WERROR "Treat warnings as errors" OFF)
set(QUERN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

if(QUERN_BUILD_TESTS)
  enable_testing()
endif()

# A layer may include only the layers that it names here, and theirs.
quern_layer(base LIBRARIES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
quern_layer(quant USES base)
quern_layer(formats USES quant LIBRARIES nlohmann_json::nlohmann_json)
quern_layer(text USES formats LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
quern_layer(jinja USES base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::utf8proc)
quern_layer(chat USES jinja)
quern_layer(hub USES formats LIBRARIES CURL::libcurl OpenSSL::Crypto)
quern_layer(import USES formats)
quern_layer(convert USES formats)
quern_layer(ir USES quant)
quern_layer(reference USES ir)
quern_layer(runtime USES ir formats)
quern_layer(check USES runtime)
quern_layer(models USES ir formats)
quern_layer(engine USES runtime models)
quern_layer(generation USES engine text)
quern_layer(audio USES base LIBRARIES PkgConfig::sndfile PkgConfig::mpg123 PkgConfig::soxr PkgConfig::kissfft)
quern_layer(speech USES engine text audio LIBRARIES ZLIB::ZLIB)
quern_layer(image USES base LIBRARIES PkgConfig::stb PkgConfig::jpeg)
quern_layer(vision USES runtime models image)
quern_layer(backends/kit USES ir)

# These only describe graphs and reports. Optimising them would double the layers' build time.
file(GLOB descriptions src/check/cases_*.cpp src/check/conformance.cpp src/check/verify.cpp src/runtime/plan.cpp)
set_source_files_properties(${descriptions} PROPERTIES COMPILE_OPTIONS -O0)

include(cmake/plugins.cmake)
include(cmake/library.cmake)
if(QUERN_BUILD_TESTS)
  include(cmake/test_plugins.cmake)
endif()

include(cmake/fuzz.cmake)

add_executable(read_bandwidth bench/read_bandwidth.cpp)
target_link_libraries(read_bandwidth PRIVATE quern_base)
set_target_properties(read_bandwidth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
