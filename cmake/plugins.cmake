# Backends are libraries named quern-*.so (or .dll, or .dylib), in the folder "quern" beside the core library.
add_custom_target(quern_plugins)

# quern_module(TARGET FOLDER source...): a library that exports the plugin entry and nothing else, so that
# code built for one instruction set is never shared with another.
function(quern_module target folder)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_libraries(${target} PRIVATE quern_kit)
  quern_export_only(${target} ${PROJECT_SOURCE_DIR}/cmake/plugin.map)
  if(NOT APPLE) # where it goes without saying
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# quern_plugin(NAME source...)
function(quern_plugin name)
  quern_module(quern-${name} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/quern ${ARGN})
  add_dependencies(quern_plugins quern-${name})
endfunction()

quern_plugin(reference src/backends/reference/plugin.cpp)
target_link_libraries(quern-reference PRIVATE quern_reference)
