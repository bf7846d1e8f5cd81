cmake_minimum_required(VERSION 3.20)
project(pdejet LANGUAGES CXX)

option(PDEJET_WERROR "Treat warnings as errors" OFF)
option(PDEJET_CUDA "Build the CUDA kernels if nvcc is found" ON)
set(PDEJET_SANITIZE "" CACHE STRING "Sanitizers for the kernels, such as address,undefined")
# Before any target is made, since the module that links the CUDA kernels needs it too.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "Machine code for these, and PTX for the last")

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

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${PDEJET_WERROR}>:-Werror>>")
if(PDEJET_SANITIZE)
  add_compile_options(-O1 -fsanitize=${PDEJET_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PDEJET_SANITIZE})
endif()

pybind11_add_module(_core NO_EXTRAS csrc/bindings.cpp csrc/spline_bindings.cpp csrc/integration_bindings.cpp
                    csrc/cpu/sleepers.cpp csrc/cpu/team.cpp)

# torch's Linux wheels bring GCC's OpenMP runtime, whose threads the kernels then share. Any other runtime would be a
# second one in the process, which competes with torch's or crashes it.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP)
endif()
find_package(Threads REQUIRED)
target_link_libraries(_core PRIVATE Threads::Threads)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX)
endif()

function(add_cpu_kernels name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp csrc/cpu/band.cpp csrc/cpu/splines.cpp csrc/cpu/integrate.cpp)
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

if(PDEJET_CUDA AND NOT PDEJET_SANITIZE)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(PDEJET_CUDA AND CMAKE_CUDA_COMPILER)
  # Asked first, since enable_language is fatal for a compiler that does not know the architectures.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9]+)" nvcc_release "${nvcc_banner}")
  if(NOT nvcc_release OR CMAKE_MATCH_1 LESS 12)
    message(WARNING "Building for the CPU only: ${CMAKE_CUDA_COMPILER} is not nvcc 12 or newer. "
                    "For the CUDA kernels, set CUDACXX to one that is.")
  else()
    enable_language(CUDA)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # Unknown to CMake before 3.25.2.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    add_library(gpu OBJECT csrc/cuda/kernels.cu)
    set_target_properties(gpu PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
    target_include_directories(gpu PRIVATE csrc/cuda)
    target_compile_definitions(gpu PRIVATE PDEJET_TARGET=cuda)
    # With warnings as errors, a register spill in any kernel fails the build.
    target_compile_options(gpu PRIVATE --expt-relaxed-constexpr --threads=2 -Xptxas=-v,--warn-on-spills
                                       $<$<BOOL:${PDEJET_WERROR}>:--Werror=all-warnings>)
    target_compile_definitions(_core PRIVATE PDEJET_CUDA)
    target_link_libraries(_core PRIVATE gpu)
  endif()
endif()

install(TARGETS _core LIBRARY DESTINATION pdejet)
