# The libraries of cmake/dependencies.cmake, for Windows from Linux: as scripts/install-windows-tools leaves them.
# None comes from a build for Microsoft's C runtime, whose DLL may not be passed on.
set(QUERN_WINDOWS_LIBRARIES ${PROJECT_SOURCE_DIR}/build/windows-libraries-full CACHE PATH "Holds what that script built")
set(quern_outside_sources ${PROJECT_SOURCE_DIR}/build/windows-sources)
if(NOT EXISTS ${QUERN_WINDOWS_LIBRARIES}/installed.txt)
  message(FATAL_ERROR "The libraries for Windows are missing: run scripts/install-windows-tools")
endif()

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/source_libraries.cmake)
target_compile_definitions(utf8proc PUBLIC UTF8PROC_STATIC)
target_compile_definitions(pcre2 PUBLIC PCRE2_STATIC= PRIVATE SUPPORT_JIT)
set(ZLIB_USE_STATIC_LIBS ON)
find_package(ZLIB REQUIRED)

# libcurl has settings of its own for Windows. TLS is the system's, and so are the trusted certificates.
set(curl ${quern_outside_sources}/curl)
file(GLOB curl_sources RELATIVE ${curl} ${curl}/lib/*.c ${curl}/lib/v*/*.c)
quern_outside_library(CURL::libcurl curl include ${curl_sources})
target_include_directories(curl PRIVATE ${curl}/lib)
target_compile_definitions(curl PUBLIC CURL_STATICLIB PRIVATE BUILDING_LIBCURL HTTP_ONLY ENABLE_IPV6 USE_SCHANNEL
                           USE_WINDOWS_SSPI UNICODE _UNICODE)
target_link_libraries(curl PRIVATE bcrypt crypt32 ws2_32)
target_precompile_headers(curl PRIVATE ${curl}/lib/curl_setup.h) # each file would read windows.h

quern_host_headers(CLI stb vulkan vk_video)
set(QUERN_VULKAN_HEADERS ${outside_headers} CACHE PATH "Holds the folder vulkan")
add_library(CLI11::CLI11 INTERFACE IMPORTED)
add_library(PkgConfig::httplib INTERFACE IMPORTED)
target_include_directories(PkgConfig::httplib INTERFACE ${quern_outside_sources}/cpp-httplib)

file(CONFIGURE OUTPUT stb.c CONTENT "#define STB_IMAGE_IMPLEMENTATION\n#include <stb_image.h>\n")
quern_outside_library(PkgConfig::stb stb .)
target_sources(stb PRIVATE ${PROJECT_BINARY_DIR}/stb.c)
target_include_directories(stb SYSTEM PUBLIC ${outside_headers}/stb)

foreach(name jpeg mpg123 sndfile soxr)
  find_library(QUERN_${name}_LIBRARY ${name} PATHS ${QUERN_WINDOWS_LIBRARIES}/lib REQUIRED NO_DEFAULT_PATH
               NO_CMAKE_FIND_ROOT_PATH)
  add_library(PkgConfig::${name} INTERFACE IMPORTED)
  target_link_libraries(PkgConfig::${name} INTERFACE ${QUERN_${name}_LIBRARY})
  target_include_directories(PkgConfig::${name} INTERFACE ${QUERN_WINDOWS_LIBRARIES}/include)
endforeach()
