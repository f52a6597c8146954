# The extension of the package in python/quern. pip builds it, as pyproject.toml says, and installs all into that package.
option(QUERN_BUILD_PYTHON "Build the Python extension" OFF)
if(NOT QUERN_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_installed
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
# pip puts nanobind in a new place for each build, where ccache would not know it again.
cmake_path(GET nanobind_installed PARENT_PATH nanobind_installed)
file(COPY ${nanobind_installed} DESTINATION ${PROJECT_BINARY_DIR} PATTERN __pycache__ EXCLUDE)
find_package(nanobind CONFIG REQUIRED PATHS ${PROJECT_BINARY_DIR}/nanobind/cmake NO_DEFAULT_PATH)

file(GLOB python_sources CONFIGURE_DEPENDS src/python/*.cpp src/python/*.h)
nanobind_add_module(quern_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN quern ${python_sources})
get_target_property(nanobind_library quern_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(quern_python PRIVATE quern_client quern::quern)
set_target_properties(quern_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH ${quern_own_folder}/${CMAKE_INSTALL_LIBDIR})

if(SKBUILD)
  # A wheel holds no links, so each further name of the library would be a copy.
  set_target_properties(quern PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  install(TARGETS quern_python LIBRARY DESTINATION . COMPONENT python)
  file(GLOB nanobind_terms ${nanobind_installed}-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_terms} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences/nanobind COMPONENT python)
  quern_bundle(python $<TARGET_FILE_NAME:quern_python>)
endif()
