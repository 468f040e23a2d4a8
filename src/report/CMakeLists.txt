lamina_library(report DEPENDS base planner program measure session text)

# The page's sources become string literals, so that the command needs no files beside it.
set(page_folder ${CMAKE_CURRENT_SOURCE_DIR}/page)
set(page_scripts format.js table.js charts.js main.js)
set(page_script "")
foreach(file IN LISTS page_scripts)
  file(READ ${page_folder}/${file} text)
  string(APPEND page_script "${text}")
endforeach()
file(READ ${page_folder}/page.css page_style)
file(READ ${page_folder}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT generated/report/page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
file(CONFIGURE OUTPUT generated/report/page_style.inc CONTENT "R\"page(@page_style@)page\"\n" @ONLY)
list(TRANSFORM page_scripts PREPEND ${page_folder}/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${page_scripts} ${page_folder}/page.css ${page_folder}/page.html)
target_include_directories(lamina_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
