// A library term: the product of the rows that its factors name. row(r) reads row r at the current point.
#pragma once

#include <cstdint>

#include "portable.h"

namespace pdejet::PDEJET_TARGET {

// `scale` times the term, leaving out the factor at position `skip`.
template <class V, class Row>
PDEJET_INLINE V term_value(V scale, const std::int32_t* factors, int depth, Row&& row, int skip = -1) {
  for (int i = 0; i < depth; ++i)
    if (factors[i] >= 0 && i != skip) scale *= row(factors[i]);
  return scale;
}

// The product rule: calls add(r, share) for each factor r.
template <class V, class Row, class Add>
PDEJET_INLINE void term_backward(V cotangent, const std::int32_t* factors, int depth, Row&& row, Add&& add) {
  for (int i = 0; i < depth; ++i)
    if (factors[i] >= 0) add(factors[i], term_value(cotangent, factors, depth, row, i));
}

}  // namespace pdejet::PDEJET_TARGET
