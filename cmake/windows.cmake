# What the library and the program need on Windows alone.
target_link_libraries(quern_server PUBLIC ws2_32)
target_compile_definitions(quern PRIVATE QUERN_BUILDING_LIBRARY)

# The manifest allows paths of over 260 characters. It names no code page: quern depends on none.
enable_language(RC)
set(manifest ${PROJECT_SOURCE_DIR}/src/cli/windows/quern.manifest)
file(CONFIGURE OUTPUT quern.rc CONTENT "1 24 \"${manifest}\"\n")
set_source_files_properties(${PROJECT_BINARY_DIR}/quern.rc PROPERTIES OBJECT_DEPENDS ${manifest})
target_sources(quern_cli PRIVATE ${PROJECT_BINARY_DIR}/quern.rc)
# The stack of every thread: see widen_thread_stacks.
target_link_options(quern_cli PRIVATE LINKER:--stack,16777216)
