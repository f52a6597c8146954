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
quern_layer(base LIBRARIES fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})
quern_layer(quant USES base)
quern_layer(formats USES quant LIBRARIES nlohmann_json::nlohmann_json)
quern_layer(text USES formats LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
quern_layer(jinja USES base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::utf8proc)
quern_layer(chat USES jinja)
quern_layer(hub USES base LIBRARIES CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
quern_layer(import USES formats)
quern_layer(convert USES formats)
