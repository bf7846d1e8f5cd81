// pdejet._core: addresses and shapes in, kernels called with the GIL released. Only pdejet.ops may call it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arguments.h"
#include "cpu/dispatch.h"
#include "cpu/sleepers.h"
#include "cpu/team.h"
#include "subsets.h"

namespace py = pybind11;

namespace pdejet {
namespace cuda {
const Backend& backend();
}

void bind_splines(py::module_& module);
void bind_integration(py::module_& module);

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
  Network<T> as(Address record = 0) const {
    return {at<T>(points), at<T>(weights), widths.data(), int(widths.size()) - 1,
            count,         activation,     &orders,       at<void>(record)};
  }
};

struct PatchesCall {
  NetworkCall net;
  std::vector<std::int64_t> starts;
  Address sine, active;
  int weight_count;

  template <class T>
  Patches<T> as() const {
    return {net.as<T>(), starts.data(), at<bool>(sine), at<bool>(active), int(starts.size()) - 1, weight_count};
  }
};

// On a device, `allocator(bytes)` gives the address of memory that torch owns.
struct LaunchCall {
  int threads, device;
  Address stream;
  py::object allocator;

  operator Launch() const {
    auto allocate = [](const void* owner, std::size_t bytes) {
      const py::gil_scoped_acquire held;
      return at<void>(static_cast<const LaunchCall*>(owner)->allocator(bytes).cast<Address>());
    };
    return {threads, device, at<void>(stream), allocate, this};
  }

  template <class Index>
  void check_on_host(const char* name, Address indices, std::int64_t count, int low, int end) const {
    if (device < 0) check_range(name, at<Index>(indices), count, low, end);
  }
};

using TermsCall = std::tuple<Address, Address, int, int, int, std::int64_t>;

template <class T>
Terms<T> terms(const TermsCall& call, const LaunchCall& launch) {
  const auto [rows, factors, row_count, size, depth, count] = call;
  launch.check_on_host<std::int32_t>("factors", factors, std::int64_t(size) * depth, -1, row_count);
  return {at<T>(rows), at<std::int32_t>(factors), row_count, size, depth, count};
}

using TrianglesCall = std::tuple<Address, int, int>;

template <class T>
Triangles<T> triangles(const TrianglesCall& call) {
  return {at<T>(std::get<0>(call)), std::get<1>(call), std::get<2>(call)};
}

using MatricesCall = std::tuple<Address, std::int64_t, std::int64_t, std::int64_t>;

template <class T>
Matrices<T> matrices(const MatricesCall& call) {
  const auto [first, step, row_step, column_step] = call;
  return {at<T>(first), step, row_step, column_step};
}

// The patches, the terms, the conversions, the mix, the slopes and the number of residuals.
using BlockCall = std::tuple<PatchesCall, TermsCall, Address, Address, Address, int>;

ResidualBlock residual_block(const BlockCall& call, const LaunchCall& launch) {
  const auto& [patches, sums, conversions, mix, slopes, count] = call;
  return {patches.as<float>(), terms<double>(sums, launch), at<double>(conversions),
          at<double>(mix),     at<float>(slopes),           count};
}

void patch_residuals(const Backend& backend, const BlockCall& block, Address out, const LaunchCall& launch) {
  backend.patch_residuals(residual_block(block, launch), at<double>(out), launch);
}

void patch_chords(const Backend& backend, const std::vector<BlockCall>& calls, const TrianglesCall& factors,
                  Address added, Address anchor, Address decays, Address enough, int rounds, double ridge,
                  Address weights, Address costs, const LaunchCall& launch) {
  if (calls.empty() || rounds < 0) throw std::invalid_argument("The chords need a block, and 0 or more rounds.");
  std::vector<ResidualBlock> blocks;
  for (const BlockCall& call : calls) blocks.push_back(residual_block(call, launch));
  backend.patch_chords({blocks.data(), int(blocks.size()), triangles<float>(factors), at<float>(added),
                        at<float>(anchor), at<float>(decays), at<double>(enough), rounds, ridge},
                       at<float>(weights), at<double>(costs), launch);
}

template <class T, class Bind>
void bind_patch_kernels(Bind&& bind) {
  using K = const Kernels<T>&;
  using P = const PatchesCall&;
  using M = const TrianglesCall&;
  using L = const LaunchCall&;
  bind("patch_jets",
       [](K k, P patches, Address out, L launch) { k.patches->jets(patches.as<T>(), at<T>(out), launch); });
  bind("patch_backward", [](K k, P patches, Address cotangent, Address out, L launch) {
    k.patches->backward(patches.as<T>(), at<T>(cotangent), at<T>(out), launch);
  });
  bind("patch_curvature", [](K k, P patches, Address slopes, int residuals, Address columns, int column_count,
                             Address start, Address lower, Address coupling, L launch) {
    k.patches->curvature(patches.as<T>(), {at<T>(slopes), at<T>(columns), residuals, column_count}, at<T>(start),
                         at<T>(lower), at<T>(coupling), launch);
  });
  bind("cholesky", [](K k, M lower, Address diagonals, Address out, L launch) {
    k.patches->cholesky(triangles<T>(lower), at<T>(diagonals), at<T>(out), launch);
  });
  bind("substitute", [](K k, M factors, Address sides, int rows, bool transposed, Address out, L launch) {
    k.patches->substitute(triangles<T>(factors), at<T>(sides), rows, transposed, at<T>(out), launch);
  });
  bind("inverse_trace", [](K k, M factors, Address lower, Address out, L launch) {
    k.patches->inverse_trace(triangles<T>(factors), at<T>(lower), at<double>(out), launch);
  });
}

template <class T>
void bind_kernels(py::module_& module, const char* name) {
  using K = const Kernels<T>&;
  using N = const NetworkCall&;
  using L = const LaunchCall&;
  py::class_<Kernels<T>> kernels(module, name);
  auto bind = [&](const char* op, auto f) { kernels.def(op, f, py::call_guard<py::gil_scoped_release>()); };
  kernels.def("record_bytes", [](K k, N net) { return k.record_bytes(net.as<T>()); });
  bind("jets",
       [](K k, N net, Address record, Address out, L launch) { k.jets(net.as<T>(record), at<T>(out), launch); });
  bind("jets_backward", [](K k, N net, Address record, Address cotangent, Address out, L launch) {
    k.jets_backward(net.as<T>(record), at<T>(cotangent), at<T>(out), launch);
  });
  bind("jets_jacobian", [](K k, N net, Address record, Address cotangent, Address out, L launch) {
    k.jets_jacobian(net.as<T>(record), at<T>(cotangent), at<T>(out), launch);
  });
  bind("combine", [](K k, const TermsCall& call, Address mix, int sums, Address out, L launch) {
    k.combine(terms<T>(call, launch), at<T>(mix), sums, at<T>(out), launch);
  });
  bind("combine_backward",
       [](K k, const TermsCall& call, Address mix, int sums, Address cotangent, Address out, L launch) {
         k.combine_backward(terms<T>(call, launch), at<T>(mix), sums, at<T>(cotangent), at<T>(out), launch);
       });
  bind("gram", [](K k, const TermsCall& call, Address out, L launch) {
    k.gram(terms<T>(call, launch), at<double>(out), launch);
  });
  kernels.def_property_readonly("has_dense", [](K k) { return k.add_square != nullptr; });
  bind("add_square", [](K k, Address matrix, int rows, std::int64_t columns, Address out, L launch) {
    k.add_square(at<T>(matrix), rows, columns, at<T>(out), launch);
  });
  bind("product", [](K k, const MatricesCall& left, const MatricesCall& right, const MatricesCall& out,
                     std::int64_t count, std::int64_t rows, std::int64_t inner, std::int64_t columns, bool is_added,
                     L launch) {
    const auto [to, step, row_step, column_step] = out;
    k.product({matrices<T>(left), matrices<T>(right), at<T>(to), step, row_step, count, rows, inner, columns, is_added},
              launch);
  });
  kernels.def_property_readonly("has_patches", [](K k) { return k.patches != nullptr; });
  bind_patch_kernels<T>(bind);
}

// The squared residuals, and the masks as rows: by size, and the best first.
auto best_subsets(const py::array_t<double, py::array::c_style | py::array::forcecast>& gram, int count,
                  const Subsets::Terms& keep, const Subsets::Terms& parents, int least, int most, int beam,
                  const std::vector<Subsets::Terms>& starts) {
  if (count < 0 || beam < 1 || gram.ndim() != 2 || gram.shape(0) != count + 1 || gram.shape(1) != count + 1)
    throw std::invalid_argument("gram must be square, with a row for each term and the target; beam must be positive.");
  if (!parents.empty() && int(parents.size()) != count) throw std::invalid_argument("parents needs an entry a term.");
  check_range("keep", keep.data(), keep.size(), 0, count);
  for (const auto& start : starts) check_range("starts", start.data(), start.size(), 0, count);
  const auto found = Subsets(gram.data(), count, keep, parents, beam).search(least, most, starts);
  std::vector<double> values;
  for (const auto& ranked : found)
    for (const auto& item : ranked) values.push_back(item.first);
  py::array_t<bool> masks({py::ssize_t(values.size()), py::ssize_t(count)});
  std::fill_n(masks.mutable_data(), masks.size(), false);
  py::ssize_t row = 0;
  for (const auto& ranked : found)
    for (const auto& item : ranked) {
      for (const int term : item.second) masks.mutable_at(row, term) = true;
      ++row;
    }
  return std::make_pair(values, masks);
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
  py::class_<PatchesCall>(module, "Patches")
      .def(py::init([](const NetworkCall& net, const std::vector<std::int64_t>& starts, Address sine, Address active,
                       int weight_count) {
        check_starts(starts, net.count);
        return PatchesCall{net, starts, sine, active, weight_count};
      }));
  py::class_<LaunchCall>(module, "Launch").def(py::init<int, int, Address, py::object>());
  bind_kernels<float>(module, "Kernels32");
  bind_kernels<double>(module, "Kernels64");
  bind_splines(module);
  bind_integration(module);
  py::class_<Backend>(module, "Backend")
      .def_readonly("splines", &Backend::splines)
      .def_readonly("name", &Backend::name)
      .def_readonly("f32", &Backend::f32)
      .def_readonly("f64", &Backend::f64)
      .def("patch_residuals", &patch_residuals, py::call_guard<py::gil_scoped_release>())
      .def("patch_chords", &patch_chords, py::call_guard<py::gil_scoped_release>())
      .def(
          "solve",
          [](const Backend& backend, Address gram, Address masks, Address targets, int terms, std::int64_t count,
             double ridge, Address coefficients, Address residuals, const LaunchCall& launch) {
            launch.check_on_host<std::int64_t>("targets", targets, count, 0, terms);
            backend.solve({at<double>(gram), at<bool>(masks), at<std::int64_t>(targets), terms, count, ridge},
                          at<double>(coefficients), at<double>(residuals), launch);
          },
          py::call_guard<py::gil_scoped_release>())
      .def(
          "solve_banded",
          [](const Backend& backend, Address rows, Address firsts, Address sides, std::int64_t count, std::int64_t size,
             int width, int side_count, double ridge, Address solutions, Address residuals, Address leverages) {
            check_range("firsts", at<std::int64_t>(firsts), count, 0, int(size - width + 1));
            backend.solve_banded(
                {at<double>(rows), at<std::int64_t>(firsts), at<double>(sides), count, size, width, side_count, ridge},
                at<double>(solutions), at<double>(residuals), at<double>(leverages));
          },
          py::call_guard<py::gil_scoped_release>());
  py::class_<Sleepers>(module, "Sleepers")
      .def(py::init())
      .def("__enter__", [](Sleepers&) {})
      .def("__exit__", [](Sleepers& sleepers, const py::args&) { sleepers.dismiss(); });
  module.def("prefer_team", [](bool is_preferred) { prefers_team = is_preferred; });
  module.def("best_subsets", &best_subsets);
  module.def("cpu_backends", &cpu_backends, py::return_value_policy::reference);
  // For the tests, which build the CUDA kernels for the host.
  module.def("backend_at", &at<const Backend>, py::return_value_policy::reference);
#ifdef PDEJET_CUDA
  module.attr("cuda") = py::cast(&cuda::backend(), py::return_value_policy::reference);
#else
  module.attr("cuda") = py::none();
#endif
}
