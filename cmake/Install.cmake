# What `cmake --install` and CPack deliver: the commands, the public headers, and a CMake package
# with the targets Lamina::runtime, Lamina::c_runtime and Lamina::compiler.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(lamina_archive_folder ${CMAKE_INSTALL_LIBDIR}/lamina)
set(lamina_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Lamina)

# The same names work for a project that adds Lamina with add_subdirectory.
function(lamina_public_target name library)
  add_library(lamina_public_${name} INTERFACE)
  add_library(Lamina::${name} ALIAS lamina_public_${name})
  set_target_properties(lamina_public_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(lamina_public_${name} INTERFACE $<LINK_ONLY:${library}>)
  target_compile_features(lamina_public_${name} INTERFACE cxx_std_20)
  target_include_directories(lamina_public_${name} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS lamina_public_${name} EXPORT Lamina)
endfunction()
lamina_public_target(runtime lamina_session)
lamina_public_target(c_runtime lamina_capi)
lamina_public_target(compiler lamina_fit)

foreach(folder IN LISTS lamina_folders)
  if(TARGET lamina_${folder} AND NOT folder STREQUAL "cli")
    set_target_properties(lamina_${folder} PROPERTIES EXPORT_NAME internal_${folder})
    install(TARGETS lamina_${folder} EXPORT Lamina ARCHIVE DESTINATION ${lamina_archive_folder})
  endif()
endforeach()

# The archives of static dependencies come along, so that users need no package for them.
function(lamina_install_archives dependency library)
  get_target_property(archives ${dependency} INTERFACE_LINK_LIBRARIES)
  install(FILES ${archives} DESTINATION ${lamina_archive_folder})
  foreach(archive IN LISTS archives)
    cmake_path(GET archive FILENAME name)
    target_link_libraries(${library} INTERFACE
                          $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${lamina_archive_folder}/${name}>)
  endforeach()
endfunction()
lamina_install_archives(deps::utf8proc lamina_text)
foreach(dependency IN ITEMS minizip zlib speex)
  lamina_install_archives(deps::${dependency} lamina_data)
endforeach()
if(TARGET deps::mbedtls)
  lamina_install_archives(deps::mbedtls lamina_remote)
  install(TARGETS ${lamina_agents})
endif()

install(TARGETS lamina)
install(DIRECTORY include/lamina TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/lamina RENAME copyright)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/lamina)

install(EXPORT Lamina NAMESPACE Lamina:: FILE LaminaTargets.cmake
        DESTINATION ${lamina_package_folder})
write_basic_package_version_file(LaminaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/LaminaConfig.cmake ${PROJECT_BINARY_DIR}/LaminaConfigVersion.cmake
        DESTINATION ${lamina_package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME lamina)
  set(CPACK_PACKAGE_CONTACT "The Lamina authors")
  set(CPACK_PACKAGE_DESCRIPTION
      "Lamina compiles an ONNX model, runs it here or on a board, and reports\nthe time and memory of each layer.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, adb, opencl-icd")
  include(CPack)
endif()
