# An installation that can be moved. Its components are `core`, which is all that runs on a CPU, `plugins`, `cuda`,
# `development` and `documentation`.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)

file(RELATIVE_PATH program_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(quern_cli PROPERTIES INSTALL_RPATH "${quern_own_folder}/${program_to_library}")

install(TARGETS quern_cli)
install(TARGETS quern EXPORT quern LIBRARY NAMELINK_COMPONENT development ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE TYPE DOC)
quern_bundle(core ${CMAKE_INSTALL_BINDIR}/$<TARGET_FILE_NAME:quern_cli> ${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:quern>)

block()
  if(WIN32)
    set(folder ${CMAKE_INSTALL_BINDIR}/quern)
  else()
    set(folder ${CMAKE_INSTALL_LIBDIR}/quern)
  endif()
  get_target_property(plugins quern_plugins MANUALLY_ADDED_DEPENDENCIES)
  foreach(plugin IN LISTS plugins)
    if(plugin MATCHES "^quern-(cpu-|reference$)")
      set(component core)
    elseif(plugin STREQUAL "quern-cuda")
      set(component cuda)
    else()
      set(component plugins)
    endif()
    install(TARGETS ${plugin} LIBRARY DESTINATION ${folder} COMPONENT ${component})
    list(APPEND ${component}_files ${folder}/$<TARGET_FILE_NAME:${plugin}>)
  endforeach()
  if(TARGET quern-webgpu AND NOT quern_bundles_elf)
    install(FILES ${QUERN_WGPU} DESTINATION ${folder} COMPONENT plugins)
  endif()
  foreach(component core plugins cuda)
    quern_bundle(${component} ${${component}_files})
  endforeach()
endblock()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(DIRECTORY include/quern TYPE INCLUDE)
# The library's own dependencies are private, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quern)
install(EXPORT quern NAMESPACE quern:: FILE quern-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(quern-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/quern-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT quern.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@library_to_headers@

Name: quern
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Libs: -L${libdir} -lquern
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/quern.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME documentation)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC OPTIONAL)

# quern_install_output(FILE word...): what the program prints for those words.
function(quern_install_output file)
  set(command ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:quern_cli> ${ARGN})
  list(JOIN command "]] [[" words)
  string(CONFIGURE [=[
    execute_process(COMMAND [[@words@]] OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    cmake_path(APPEND prefix [[@file@]] OUTPUT_VARIABLE file)
    message(STATUS "Installing: $ENV{DESTDIR}${file}")
    file(WRITE "$ENV{DESTDIR}${file}" "${text}")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${file}")]=] code @ONLY)
  install(CODE "${code}")
endfunction()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "The man page and the completions are not installed: there is no emulator to run the program")
else()
  quern_install_output(${CMAKE_INSTALL_MANDIR}/man1/quern.1 manual)
  quern_install_output(${CMAKE_INSTALL_DATADIR}/bash-completion/completions/quern completions bash)
  quern_install_output(${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_quern completions zsh)
  quern_install_output(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/quern.fish completions fish)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/install_windows.cmake)
endif()
