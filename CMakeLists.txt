cmake_minimum_required(VERSION 3.20)
project(pdejet LANGUAGES CXX)

option(PDEJET_WERROR "Treat warnings as errors" OFF)
set(PDEJET_SANITIZE "" CACHE STRING "Sanitizers for the kernels, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)

add_compile_options(-Wall -Wextra $<$<BOOL:${PDEJET_WERROR}>:-Werror>)
if(PDEJET_SANITIZE)
  add_compile_options(-O1 -fsanitize=${PDEJET_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PDEJET_SANITIZE})
endif()

pybind11_add_module(_core NO_EXTRAS csrc/bindings.cpp)

# On Linux the kernels share torch's OpenMP runtime. On macOS a second runtime would crash torch.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_package(OpenMP)
endif()

function(add_cpu_kernels name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(${name} PRIVATE PDEJET_TARGET=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PUBLIC OpenMP::OpenMP_CXX)
  endif()
  target_link_libraries(_core PRIVATE ${name})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(_core PRIVATE PDEJET_X86)
  add_cpu_kernels(avx2 -mavx2 -mfma)
  add_cpu_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()

install(TARGETS _core LIBRARY DESTINATION pdejet)
