lamina_library(capi SMALL DEPENDS platform base ops kernels program runtime measure EXCLUDE "/select/")
# A cut-down runtime takes the place of this one object.
set_source_files_properties(whole.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Tables of the families that the families.h files declare, so that nobody keeps a second list.
file(GLOB_RECURSE family_headers ${PROJECT_SOURCE_DIR}/src/families.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${family_headers})
set(tables "")
foreach(entry IN ITEMS OpDef Variant)
  string(APPEND tables "inline constexpr NamedFamily<${entry}> k${entry}Families[] = {\n")
  foreach(header IN LISTS family_headers)
    file(READ ${header} text)
    string(REGEX MATCH "\nnamespace ([a-z:]+)" namespace "${text}")
    set(namespace ${CMAKE_MATCH_1})
    string(REGEX MATCHALL "Family<${entry}> [A-Za-z0-9]+\\(\\)" functions "${text}")
    list(TRANSFORM functions REPLACE ".* (.*)\\(\\)" "${namespace}::\\1")
    foreach(function IN LISTS functions)
      string(APPEND tables "    {\"${function}\", ${function}},\n")
    endforeach()
  endforeach()
  string(APPEND tables "};\n")
endforeach()
file(CONFIGURE OUTPUT generated/families_generated.h CONTENT "namespace lamina::capi {\n@tables@}\n" @ONLY)
target_include_directories(lamina_capi SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(lamina-select select/main.cc)
target_link_libraries(lamina-select PRIVATE lamina_capi)

# What scripts/assemble-sdk.sh needs to know of this build.
set(archives "")
foreach(folder IN ITEMS capi measure runtime program kernels planner ops base platform)
  string(APPEND archives " '$<TARGET_FILE:lamina_${folder}>'")
endforeach()
list(JOIN lamina_shrinking_options " " shrinking_flags)
set(of_capi "TARGET_PROPERTY:lamina_capi")
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/sdk-settings.sh CONTENT "version=${PROJECT_VERSION}
cxx='${CMAKE_CXX_COMPILER}' ar='${CMAKE_AR}' nm='${CMAKE_NM}' objcopy='${CMAKE_OBJCOPY}'
cxx_flags=('-I$<JOIN:$<${of_capi},INCLUDE_DIRECTORIES>,' '-I>')
shrinking_flags=(${shrinking_flags})
select=(${CMAKE_CROSSCOMPILING_EMULATOR} '$<TARGET_FILE:lamina-select>')
archives=(${archives})
")
