add_library(imax STATIC floating.cpp instructions.cpp lane.cpp products.cpp products_portable.cpp)
target_link_libraries(imax PUBLIC cpu)  # for its pool of threads
target_compile_options(imax PRIVATE -Wall -Wextra -ffp-contract=fast)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(imax PRIVATE products_avx2.cpp products_avx512.cpp)
  set_source_files_properties(products_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(products_avx512.cpp PROPERTIES COMPILE_OPTIONS
                              "-mavx2;-mfma;-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
endif()

if(SKBUILD)
  nanobind_add_module(_imax bindings.cpp)
  target_link_libraries(_imax PRIVATE imax)
  install(TARGETS _imax DESTINATION mezzotint)
else()
  add_executable(imax_tests tests.cpp)
  target_link_libraries(imax_tests PRIVATE imax)
  add_test(NAME imax COMMAND imax_tests)
endif()
