set_tests_properties(session PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# The instruction set is read once in a process, so each has a test of its own. One that the machine
# lacks means the best that it has.
foreach(isa generic x86-64-v3 x86-64-v4)
  foreach(setting LAMINA_ISA=${isa} "LAMINA_ISA=${isa};LAMINA_NO_DOT_PRODUCT=1")
    string(MAKE_C_IDENTIFIER "stored_${setting}" name)
    add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
             COMMAND session_test --gtest_brief=1 --gtest_filter=StoredPrograms.GiveTheirStoredResults)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${setting}")
  endforeach()
endforeach()
