// The files of one generated library.
//
// For `export def dense(x: f32[M, K], alpha: f32, N: size, inout p: f32[K]) -> (y: f32[M, N], total: f32)`
// the header declares, for each target,
//
//   tdsl::Status dense(const tdsl::Cpu&, tdsl::View<const float, 2> x, float alpha, int64_t N,
//                      tdsl::View<float, 1> p, tdsl::View<float, 2> y, tdsl::View<float, 0> total);
//   tdsl::Sizes<2, 0> dense_sizes(const tdsl::Cpu&, tdsl::Extents<2> x, int64_t N, tdsl::Extents<1> p);
//
// The second takes every parameter but the scalars. Where scalars have defaults, a further overload of the
// first leaves all of those out.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/loops/program.h"

namespace tdslc::emit {

struct LibraryName {
  std::string file;           // "layers.tdsl" gives layers.tdsl.h, and a source for each target
  std::string cpp_namespace;  // valid C++; may be nested
  bool has_c_entries = true;
};

// File name and text. The programs are every export, lowered for every target.
std::map<std::string, std::string> library_files(const LibraryName& name,
                                                 const std::vector<loops::Program>& programs);

}  // namespace tdslc::emit
