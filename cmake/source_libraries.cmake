# The small libraries that a cross build compiles itself, from the folder quern_outside_sources, which
# scripts/install-sources has filled.
set(outside_headers ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${outside_headers})

# quern_outside_library(TARGET FOLDER HEADERS source...)
function(quern_outside_library target folder headers)
  list(TRANSFORM ARGN PREPEND ${quern_outside_sources}/${folder}/)
  add_library(${folder} STATIC ${ARGN})
  add_library(${target} ALIAS ${folder})
  target_include_directories(${folder} SYSTEM PUBLIC ${quern_outside_sources}/${folder}/${headers} ${outside_headers})
  target_compile_options(${folder} PRIVATE -w)
  set_target_properties(${folder} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# quern_host_headers(FOLDER...): of libraries that are only headers. They are linked to, since the rest of
# /usr/include is this machine's.
function(quern_host_headers)
  foreach(folder IN LISTS ARGN)
    find_file(QUERN_${folder}_FOLDER ${folder} PATHS /usr/include REQUIRED NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    file(CREATE_LINK ${QUERN_${folder}_FOLDER} ${outside_headers}/${folder} SYMBOLIC)
  endforeach()
endfunction()

quern_outside_library(fmt::fmt fmtlib include src/format.cc)
quern_outside_library(PkgConfig::utf8proc utf8proc . utf8proc.c)
quern_outside_library(PkgConfig::kissfft kissfft . kiss_fft.c kiss_fftr.c)
quern_host_headers(nlohmann)
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)

set(pcre2 ${quern_outside_sources}/pcre2)
configure_file(${pcre2}/src/pcre2.h.generic ${outside_headers}/pcre2.h COPYONLY)
configure_file(${pcre2}/src/config.h.generic ${PROJECT_BINARY_DIR}/pcre2/config.h COPYONLY)
configure_file(${pcre2}/src/pcre2_chartables.c.dist ${PROJECT_BINARY_DIR}/pcre2/chartables.c COPYONLY)
file(GLOB pcre2_sources RELATIVE ${pcre2} ${pcre2}/src/pcre2_*.c)
list(FILTER pcre2_sources EXCLUDE REGEX "convert|dfa|dftables|fuzz|jit_(match|misc|test)|printint|subst|ucptables")
quern_outside_library(PkgConfig::pcre2 pcre2 src ${pcre2_sources})
target_sources(pcre2 PRIVATE ${PROJECT_BINARY_DIR}/pcre2/chartables.c)
target_include_directories(pcre2 PRIVATE ${PROJECT_BINARY_DIR}/pcre2)
target_compile_definitions(pcre2 PRIVATE HAVE_CONFIG_H HAVE_MEMMOVE SUPPORT_UNICODE PCRE2_CODE_UNIT_WIDTH=8)
