// pdejet._core: addresses and shapes in, kernels called with the GIL released. Only pdejet.ops may call it.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arguments.h"
#include "cpu/dispatch.h"

namespace py = pybind11;

namespace pdejet {
namespace {

using Address = std::uintptr_t;

template <class T>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

struct NetworkCall {
  Address points, weights;
  std::int64_t count;
  std::vector<int> widths;
  Activation activation;
  Orders orders;

  template <class T>
  Network<T> as() const {
    return {at<T>(points), at<T>(weights), widths.data(), int(widths.size()) - 1, count, activation, &orders};
  }
};

template <class T>
void bind_kernels(py::module_& module, const char* name) {
  using K = const Kernels<T>&;
  const py::call_guard<py::gil_scoped_release> released;
  using TermsCall = std::tuple<Address, Address, int, int, int, std::int64_t>;
  static constexpr auto terms = [](const TermsCall& call) {
    const auto [rows, factors, row_count, size, depth, count] = call;
    check_range("factors", at<std::int32_t>(factors), std::int64_t(size) * depth, -1, row_count);
    return Terms<T>{at<T>(rows), at<std::int32_t>(factors), row_count, size, depth, count};
  };
  py::class_<Kernels<T>>(module, name)
      .def(
          "jets",
          [](K k, const NetworkCall& net, Address out, int threads) { k.jets(net.as<T>(), at<T>(out), threads); },
          released)
      .def(
          "jets_backward",
          [](K k, const NetworkCall& net, Address cotangent, Address out, int threads) {
            k.jets_backward(net.as<T>(), at<T>(cotangent), at<T>(out), threads);
          },
          released)
      .def(
          "jets_jacobian",
          [](K k, const NetworkCall& net, Address cotangent, Address out, int threads) {
            k.jets_jacobian(net.as<T>(), at<T>(cotangent), at<T>(out), threads);
          },
          released)
      .def(
          "combine",
          [](K k, const TermsCall& call, Address mix, int sums, Address out, int threads) {
            k.combine(terms(call), at<T>(mix), sums, at<T>(out), threads);
          },
          released)
      .def(
          "combine_backward",
          [](K k, const TermsCall& call, Address mix, int sums, Address cotangent, Address out, int threads) {
            k.combine_backward(terms(call), at<T>(mix), sums, at<T>(cotangent), at<T>(out), threads);
          },
          released)
      .def(
          "gram",
          [](K k, const TermsCall& call, Address out, int threads) { k.gram(terms(call), at<double>(out), threads); },
          released);
}

}  // namespace
}  // namespace pdejet

PYBIND11_MODULE(_core, module) {
  using namespace pdejet;
  py::class_<NetworkCall>(module, "Network")
      .def(py::init([](Address points, Address weights, std::int64_t count, const std::vector<int>& widths, bool sine,
                       const std::vector<int>& orders) {
        return NetworkCall{points,
                           weights,
                           count,
                           widths,
                           sine ? Activation::kSine : Activation::kTanh,
                           checked_orders(orders, widths.at(0))};
      }));
  bind_kernels<float>(module, "Kernels32");
  bind_kernels<double>(module, "Kernels64");
  py::class_<Backend>(module, "Backend")
      .def_readonly("name", &Backend::name)
      .def_readonly("f32", &Backend::f32)
      .def_readonly("f64", &Backend::f64)
      .def(
          "solve",
          [](const Backend& backend, Address gram, Address masks, Address targets, int terms, std::int64_t count,
             double ridge, Address coefficients, Address residuals, int threads) {
            check_range("targets", at<std::int64_t>(targets), count, 0, terms);
            backend.solve({at<double>(gram), at<bool>(masks), at<std::int64_t>(targets), terms, count, ridge},
                          at<double>(coefficients), at<double>(residuals), threads);
          },
          py::call_guard<py::gil_scoped_release>());
  module.def("cpu_backends", &cpu_backends, py::return_value_policy::reference);
  module.attr("has_cuda") = false;
}
