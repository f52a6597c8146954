# An installation that can be moved, with the package for find_package(quern). The plugins install themselves.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH program_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(quern_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${program_to_library}")

install(TARGETS quern_cli)
install(TARGETS quern EXPORT quern INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/quern TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The library's own dependencies are private, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quern)
install(EXPORT quern NAMESPACE quern:: FILE quern-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(quern-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/quern-config-version.cmake DESTINATION ${package_folder})
