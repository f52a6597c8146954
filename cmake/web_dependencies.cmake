# The libraries of cmake/dependencies.cmake, for the browser: built from the sources that
# scripts/install-web-tools unpacks, or empty where the browser does their work.
set(QUERN_WEB_SOURCES ${PROJECT_SOURCE_DIR}/build/web-sources CACHE PATH "Holds the C libraries' sources")
set(generated ${PROJECT_BINARY_DIR}/include)

# quern_outside_library(TARGET FOLDER HEADERS source...)
function(quern_outside_library target folder headers)
  list(TRANSFORM ARGN PREPEND ${QUERN_WEB_SOURCES}/${folder}/)
  add_library(${folder} STATIC ${ARGN})
  add_library(${target} ALIAS ${folder})
  target_include_directories(${folder} SYSTEM PUBLIC ${QUERN_WEB_SOURCES}/${folder}/${headers} ${generated})
  target_compile_options(${folder} PRIVATE -w)
  set_target_properties(${folder} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
endfunction()

quern_outside_library(fmt::fmt fmtlib include src/format.cc)
quern_outside_library(PkgConfig::utf8proc utf8proc . utf8proc.c)
quern_outside_library(PkgConfig::kissfft kissfft . kiss_fft.c kiss_fftr.c)
quern_outside_library(ZLIB::ZLIB zlib . adler32.c compress.c crc32.c deflate.c trees.c zutil.c)

set(pcre2 ${QUERN_WEB_SOURCES}/pcre2)
configure_file(${pcre2}/src/pcre2.h.generic ${generated}/pcre2.h COPYONLY)
configure_file(${pcre2}/src/config.h.generic ${PROJECT_BINARY_DIR}/pcre2/config.h COPYONLY)
configure_file(${pcre2}/src/pcre2_chartables.c.dist ${PROJECT_BINARY_DIR}/pcre2/chartables.c COPYONLY)
file(GLOB pcre2_sources RELATIVE ${pcre2} ${pcre2}/src/pcre2_*.c)
list(FILTER pcre2_sources EXCLUDE REGEX "convert|dfa|dftables|fuzz|jit_(match|misc|test)|printint|subst|ucptables")
quern_outside_library(PkgConfig::pcre2 pcre2 src ${pcre2_sources})
target_sources(pcre2 PRIVATE ${PROJECT_BINARY_DIR}/pcre2/chartables.c)
target_include_directories(pcre2 PRIVATE ${PROJECT_BINARY_DIR}/pcre2)
target_compile_definitions(pcre2 PRIVATE HAVE_CONFIG_H HAVE_MEMMOVE SUPPORT_UNICODE PCRE2_CODE_UNIT_WIDTH=8)

# Only headers. They are linked to, since the rest of their folder is this machine's.
find_path(QUERN_JSON_HEADERS nlohmann/json.hpp PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
file(CREATE_LINK ${QUERN_JSON_HEADERS}/nlohmann ${generated}/nlohmann SYMBOLIC)

foreach(target nlohmann_json::nlohmann_json Threads::Threads CURL::libcurl OpenSSL::Crypto PkgConfig::sndfile
               PkgConfig::mpg123 PkgConfig::soxr PkgConfig::stb PkgConfig::jpeg)
  add_library(${target} INTERFACE IMPORTED)
endforeach()

# The sources that go with those. src/web/stand_ins.cpp defines what the rest still names.
string(JOIN "|" QUERN_LEFT_OUT
  "hub/(cache|checksum|choice|documents|download|http|hub|remote|settings)"
  "audio/(container|decoder|identify|mixer|mpeg_decoder|ogg_pages|resampler|sndfile_decoder|trailer)"
  "image/(decode|jpeg|orientation)" "base/(file_lock|resumable_file)" "runtime/linked_plugins")
