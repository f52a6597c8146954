# Compiler settings and output folders for the whole project.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  if(SKBUILD) # pip may build in a clone of its own, which finds objects only by relative paths
    list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1)
  endif()
endif()

# Contraction is off so that a sum rounds the same way in every kernel that computes it.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
                    -ffunction-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 reports it inside std::string's own operators
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND NOT EMSCRIPTEN)
  # It reports the first inside libstdc++ 12, and the second between the files of a unity build.
  add_compile_options(-Wno-deprecated-declarations -Wno-shadow)
endif()
if(EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  if(NOT quern_is_short)
    add_compile_options(-Os)
  endif()
  add_compile_options(-pthread -msimd128 -fwasm-exceptions -Wno-version-check)
  add_compile_options(-Wno-shadow) # between the files of a unity build
  add_link_options(-fwasm-exceptions)
  if(QUERN_MEMORY64)
    add_compile_options(-sMEMORY64)
    add_link_options(-sMEMORY64)
  endif()
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # As on every other target, so that their tests speak for this one. The notes are of changes before GCC 11.
  add_compile_options(-fsigned-char -Wno-psabi)
endif()
if(QUERN_WERROR)
  add_compile_options(-Werror)
endif()
if(QUERN_SANITIZE)
  # A target with the property QUERN_PLAIN is compiled as in the preset `test`, so ccache has its objects.
  set(flags -fsanitize=${QUERN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -UNDEBUG
            ${QUERN_SANITIZE_FLAGS})
  add_compile_options("$<$<NOT:$<BOOL:$<TARGET_PROPERTY:QUERN_PLAIN>>>:${flags}>")
  add_link_options(-fsanitize=${QUERN_SANITIZE})
endif()
