# The Vulkan backend, where there are Vulkan's headers and the Slang compiler. It finds the loader when it runs.
find_path(QUERN_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
if(NOT QUERN_VULKAN_HEADERS OR NOT TARGET quern_shaders)
  message(STATUS "The Vulkan backend is not built")
  return()
endif()

file(GLOB vulkan_sources CONFIGURE_DEPENDS src/backends/vulkan/*.cpp)
quern_plugin(vulkan ${vulkan_sources})
target_include_directories(quern-vulkan SYSTEM PRIVATE ${QUERN_VULKAN_HEADERS})
target_link_libraries(quern-vulkan PRIVATE quern_shaders quern_spirv ZLIB::ZLIB)

if(QUERN_BUILD_TESTS)
  add_library(odd_loader MODULE tests/vulkan/odd_loader.cpp)
  set_target_properties(odd_loader PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/odd_loader)
  target_include_directories(odd_loader SYSTEM PRIVATE ${QUERN_VULKAN_HEADERS})
  target_link_libraries(odd_loader PRIVATE quern_base)
  # Or the real loader, which stays loaded, would answer to that name the second time.
  target_link_options(odd_loader PRIVATE LINKER:-z,nodelete)
endif()
