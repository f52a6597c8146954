# The libraries of cmake/dependencies.cmake, for the browser: built from the sources that
# scripts/install-web-tools unpacks, or empty where the browser does their work.
set(QUERN_WEB_SOURCES ${PROJECT_SOURCE_DIR}/build/web-sources CACHE PATH "Holds the C libraries' sources")
set(quern_outside_sources ${QUERN_WEB_SOURCES})
include(${CMAKE_CURRENT_LIST_DIR}/source_libraries.cmake)
quern_outside_library(ZLIB::ZLIB zlib . adler32.c compress.c crc32.c deflate.c trees.c zutil.c)

foreach(target Threads::Threads CURL::libcurl OpenSSL::Crypto PkgConfig::sndfile
               PkgConfig::mpg123 PkgConfig::soxr PkgConfig::stb PkgConfig::jpeg)
  add_library(${target} INTERFACE IMPORTED)
endforeach()

# The sources that go with those. src/web/stand_ins.cpp defines what the rest still names.
string(JOIN "|" QUERN_LEFT_OUT
  "hub/(cache|posix/checksum|choice|documents|download|http|hub|remote|settings)"
  "audio/(container|decoder|identify|mixer|mpeg_decoder|ogg_pages|resampler|sndfile_decoder|trailer)"
  "image/(decode|jpeg|orientation)" "base/(posix/file_lock|resumable_file)" "runtime/linked_plugins")
