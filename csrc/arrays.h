// NumPy arrays for the kernels that are small and called often, so that their shapes are checked in the bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arguments.h"

namespace py = pybind11;

namespace pdejet {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Doubles = Array<double>;
using Shape = std::vector<py::ssize_t>;

inline constexpr py::ssize_t kAny = -1, kLargest = 1 << 30;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

template <class T>
const T* checked(const char* name, const Array<T>& array, const Shape& shape) {
  bool fits = array.ndim() == py::ssize_t(shape.size());
  for (std::size_t i = 0; fits && i < shape.size(); ++i) fits = shape[i] == kAny || shape[i] == array.shape(i);
  if (fits) return array.data();
  std::string wanted;
  for (const py::ssize_t length : shape) wanted += (length == kAny ? "any" : std::to_string(length)) + ", ";
  throw std::invalid_argument(std::string(name) + " must have shape (" + wanted.substr(0, wanted.size() - 2) + ").");
}

// A new array, which `fill` gets with the GIL released.
template <class F>
Doubles filled(const Shape& shape, F&& fill) {
  Doubles out(shape);
  double* at = out.mutable_data();
  {
    const py::gil_scoped_release released;
    fill(at);
  }
  return out;
}

}  // namespace pdejet
