// Single elements of arrays of any type, and how they are shown.
#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "compiler/interpret/array.h"

namespace tdslc::driver {

using interpret::Array;
using interpret::Arrays;
using interpret::zeros;

// Holds every element of every type exactly.
using Number = std::complex<long double>;

// Refuses a shape whose bytes cannot be counted.
int64_t bytes_for(Type type, std::span<const int64_t> shape);

Number element(const Array& array, int64_t at);

bool is_exact(Type type);  // an integer or bool
long double lowest_of(Type integer);
long double highest_of(Type integer);
// The distance from 1 to the next value of a float or complex type.
double epsilon_of(Type type);

// As assignment converts. What needs a cast, or does not fit, is refused in the parameter's name.
Array assigned(Array array, Type to, const std::string& parameter);

// Calls `body(begin, end)` on pieces of 0..count, on all cores if the count is large.
void in_parallel(int64_t count, const std::function<void(int64_t begin, int64_t end)>& body);

std::string format_number(Type type, Number value);
std::string format_position(const Array& array, int64_t at);  // "[2, 0]"
std::string format_type(const Array& array);                  // "f32[3, 4]"
// Nested lists, without the middle of long axes.
std::string format_elements(const Array& array);

}  // namespace tdslc::driver
