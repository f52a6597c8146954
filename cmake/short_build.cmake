# For the presets that end in -short, which optimise only the code in which a check spends its time. Most of the rest's
# compiling would go into the same headers, so they are compiled once.
set(quern_is_short ON)

function(quern_shorten_build)
  set(headers algorithm atomic chrono cmath filesystem functional map mutex random set span thread unordered_map
              unordered_set variant fmt/format.h nlohmann/json.hpp)
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(quern_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(quern_headers PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(quern_headers PRIVATE ${headers})

  get_directory_property(targets BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^quern")
  list(FILTER targets EXCLUDE REGEX "_(headers|generated|plugins|sources)$|^quern-(single|threads)")
  foreach(target IN LISTS targets)
    if(target MATCHES "^quern(-cpu-.*|_quant|_reference)$")
      target_compile_options(${target} PRIVATE -O1)
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
    else()
      target_precompile_headers(${target} REUSE_FROM quern_headers)
    endif()
  endforeach()
  if(EMSCRIPTEN)
    return()
  elseif(NOT WIN32) # the headers were compiled for a library
    set_target_properties(quern_cli PROPERTIES POSITION_INDEPENDENT_CODE OFF COMPILE_FLAGS -fPIC)
  endif()
  set_target_properties(read_bandwidth PROPERTIES EXCLUDE_FROM_ALL ON)
endfunction()

cmake_language(DEFER CALL quern_shorten_build)
