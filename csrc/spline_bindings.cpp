// The kernels for splines.
#include "arrays.h"

namespace pdejet {
namespace {

using K = const SplineKernels&;

constexpr int kMostDegree = 15;

Tiling tiling(std::int64_t size, int stride, int height, int width) {
  require(height > 1 && width > 0 && stride >= width && size >= std::int64_t(height) * stride && size < kLargest,
          "A tile must have at least two lines, and fit into a mesh of under 2^30 unknowns.");
  return {size, stride, height, width};
}

Shape stencil_shape(const Tiling& t) { return {t.size, t.height, t.run()}; }

Shape band_shape(const Tiling& t) { return {t.size, t.reach() + 2 * Tiling::kMargin}; }

const std::int64_t* checked_firsts(const Tiling& t, const Array<std::int64_t>& firsts, py::ssize_t count) {
  check_range("firsts", checked("firsts", firsts, {count}), count, 0, int(t.size - t.reach()));
  return firsts.data();
}

Tiles tiles(const Tiling& t, const Doubles& rows, const Array<std::int64_t>& firsts) {
  const double* at = checked("rows", rows, {kAny, t.height, t.width});
  return {t, at, checked_firsts(t, firsts, rows.shape(0)), rows.shape(0)};
}

SplinePoints points(const Doubles& outer, const Doubles& inner, const Array<std::int32_t>& orders, py::ssize_t fields) {
  checked("outer", outer, {kAny, kAny, kAny});
  checked("inner", inner, {outer.shape(0), kAny, kAny});
  checked("orders", orders, {kAny, 2});
  for (py::ssize_t channel = 0; channel < orders.shape(0); ++channel) {
    check_range("orders", orders.data(channel, 0), 1, 0, int(outer.shape(1)));
    check_range("orders", orders.data(channel, 1), 1, 0, int(inner.shape(1)));
  }
  return {outer.data(),        inner.data(),        orders.data(),       outer.shape(0),       int(outer.shape(1)),
          int(inner.shape(1)), int(outer.shape(2)), int(inner.shape(2)), int(orders.shape(0)), int(fields)};
}

auto basis(K k, const Doubles& knots, int degree, const Doubles& at, int orders) {
  checked("knots", knots, {kAny});
  checked("points", at, {kAny});
  require(
      degree >= 0 && degree <= kMostDegree && orders > 0 && knots.size() > 2 * degree + 1 && knots.size() < kLargest,
      "degree must be 0 to 15, with at least 2 degree + 2 knots, and orders must be positive.");
  Array<std::int64_t> firsts(at.size());
  std::int64_t* first = firsts.mutable_data();
  return std::make_pair(firsts, filled({at.size(), orders, degree + 1}, [&](double* out) {
                          k.basis(knots.data(), int(knots.size()) - degree - 1, degree, at.data(), at.size(), orders,
                                  first, out);
                        }));
}

Doubles jets(K k, const Doubles& outer, const Doubles& inner, const Array<std::int32_t>& orders,
             const Array<std::int64_t>& firsts, const Doubles& coefficients, int threads) {
  checked("coefficients", coefficients, {kAny, kAny, kAny});
  const SplinePoints s = points(outer, inner, orders, coefficients.shape(2));
  const Tiling t = tiling(coefficients.size(), int(coefficients.shape(1)) * s.fields, s.height, s.width * s.fields);
  const std::int64_t* first = checked_firsts(t, firsts, s.count);
  return filled({s.fields, s.channels, s.count},
                [&](double* out) { k.jets(s, first, coefficients.data(), t.stride, out, threads); });
}

Doubles rows(K k, const Doubles& outer, const Doubles& inner, const Array<std::int32_t>& orders, const Doubles& slopes,
             int threads) {
  checked("slopes", slopes, {kAny, kAny, kAny, kAny});
  const SplinePoints s = points(outer, inner, orders, slopes.shape(1));
  const double* by_jets = checked("slopes", slopes, {kAny, kAny, s.channels, s.count});
  return filled({s.count * slopes.shape(0), s.height, s.width * s.fields},
                [&](double* out) { k.rows(s, by_jets, int(slopes.shape(0)), out, threads); });
}

Doubles square(K k, const Tiling& t, const Doubles& rows, const Array<std::int64_t>& firsts, int threads) {
  const Tiles matrix = tiles(t, rows, firsts);
  return filled(stencil_shape(t), [&](double* out) {
    std::fill_n(out, t.size * t.height * t.run(), 0.0);
    k.add_square(matrix, out, threads);
  });
}

Doubles product(K k, const Tiling& t, const Doubles& rows, const Array<std::int64_t>& firsts, const Doubles& sides,
                bool transposed, int threads) {
  const Tiles matrix = tiles(t, rows, firsts);
  const double* in = checked("sides", sides, {transposed ? matrix.count : t.size, kAny});
  return filled({transposed ? t.size : matrix.count, sides.shape(1)},
                [&](double* out) { k.product(matrix, transposed, in, int(sides.shape(1)), out, threads); });
}

Doubles stencil_product(K k, const Tiling& t, const Doubles& stencil, const Doubles& sides, int threads) {
  const double *matrix = checked("stencil", stencil, stencil_shape(t)), *in = checked("sides", sides, {t.size, kAny});
  return filled({t.size, sides.shape(1)},
                [&](double* out) { k.stencil_product(t, matrix, in, int(sides.shape(1)), out, threads); });
}

Doubles cholesky(K k, const Tiling& t, const Doubles& stencil, int threads) {
  const double* matrix = checked("stencil", stencil, stencil_shape(t));
  return filled(band_shape(t), [&](double* out) { k.cholesky(t, matrix, out, threads); });
}

Doubles solve(K k, const Tiling& t, const Doubles& band, const Doubles& sides, int threads) {
  const double *factor = checked("band", band, band_shape(t)), *in = checked("sides", sides, {t.size, kAny});
  return filled({t.size, sides.shape(1)},
                [&](double* out) { k.solve(t, factor, in, int(sides.shape(1)), out, threads); });
}

}  // namespace

void bind_splines(py::module_& module) {
  py::class_<Tiling>(module, "Tiling")
      .def(py::init(&tiling))
      .def_readonly("size", &Tiling::size)
      .def_readonly("stride", &Tiling::stride)
      .def_readonly("height", &Tiling::height)
      .def_readonly("width", &Tiling::width)
      .def_property_readonly("run", &Tiling::run)
      .def_property_readonly("reach", &Tiling::reach)
      .def_readonly_static("margin", &Tiling::kMargin);
  py::class_<SplineKernels>(module, "SplineKernels")
      .def("basis", &basis)
      .def("jets", &jets)
      .def("rows", &rows)
      .def("square", &square)
      .def("product", &product)
      .def("stencil_product", &stencil_product)
      .def("cholesky", &cholesky)
      .def("solve", &solve);
}

}  // namespace pdejet
