// Complex arithmetic, spelled in real operations.
#pragma once

#include "compiler/tensor/value.h"

namespace tdslc::optimize {

// A part that is the constant 0 costs nothing: it makes no product, and so no NaN beside an infinity.
struct Parts {
  tensor::Value real, imag;
};

Parts complex_sum(const Parts& z, const Parts& w);
Parts complex_difference(const Parts& z, const Parts& w);
Parts complex_product(const Parts& z, const Parts& w);

// None of these overflows on the way to a result that is in range.
Parts complex_quotient(const Parts& z, const Parts& w);
Parts complex_sqrt(const Parts& z);
Parts complex_log(const Parts& z);
Parts complex_exp(const Parts& z);
Parts complex_power(const Parts& z, const Parts& w);

tensor::Value complex_equal(const Parts& z, const Parts& w);
Parts complex_select(tensor::Value condition, const Parts& yes, const Parts& no);

}  // namespace tdslc::optimize
