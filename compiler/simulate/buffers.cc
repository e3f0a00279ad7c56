#include "compiler/simulate/buffers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "compiler/base/error.h"

namespace tdslc::simulate {
namespace {

using Kind = plan::Buffer::Kind;

constexpr uintptr_t kVectorBytes = 16;

enum class Layout : uint8_t { Misaligned, Padded, Reversed, Plain };

int64_t count_of(const std::vector<int64_t>& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace

Buffers::Buffers(const loops::Program& program, const Arguments& arguments,
                 std::map<sym::Expr, int64_t>& values, std::mt19937_64* awkward)
    : program_(program), placed_(program.buffers.size()) {
  const auto evaluate = [&](sym::Expr expr) {
    return sym::evaluate(expr, [&](sym::Expr size) {
      if (!values.contains(size)) throw InternalError("a buffer's layout depends on " + size.name());
      return values[size];
    });
  };
  const int64_t scratch_bytes = evaluate(program.scratch_bytes);
  scratch_ = Storage(scratch_bytes);

  for (size_t number = 0; number < placed_.size(); ++number) {
    const loops::Buffer& buffer = program.buffers[number];
    Placed& placed = placed_[number];
    Region& region = placed.region = {buffer.name, buffer.type, bytes_of(buffer.type)};
    for (const sym::Expr extent : buffer.shape) placed.shape.push_back(evaluate(extent));

    if (buffer.kind == Kind::Scratch) {
      // Only what lies within the promised bytes exists. A variant that does not run may not fit.
      const int64_t offset = std::clamp<int64_t>(evaluate(buffer.scratch_offset), 0, scratch_bytes);
      region.origin = scratch_.data() + offset;
      region.end =
          std::clamp<int64_t>(count_of(placed.shape), 0, (scratch_bytes - offset) / region.element_bytes);
      continue;
    }
    lay_out(placed, buffer.kind == Kind::Scalar ? nullptr : awkward);
    for (size_t axis = 0; axis < buffer.strides.size(); ++axis) {
      if (buffer.strides[axis].is_variable()) values[buffer.strides[axis]] = placed.strides[axis];
    }
    if (buffer.kind == Kind::Result) continue;
    const std::byte* from = arguments(buffer.position).bytes.data();
    for_each_run(placed, [&](std::byte* to, size_t bytes) {
      std::memcpy(to, from, bytes);
      from += bytes;
    });
  }
}

void Buffers::lay_out(Placed& placed, std::mt19937_64* awkward) {
  const auto layout = awkward == nullptr ? Layout::Plain : static_cast<Layout>((*awkward)() % 3);
  const size_t rank = placed.shape.size();
  Region& region = placed.region;
  placed.strides.resize(rank);
  int64_t stride = layout == Layout::Padded && rank == 1 ? 2 : 1;
  int64_t last = 0;
  for (size_t axis = rank; axis-- > 0;) {
    placed.strides[axis] = layout == Layout::Reversed ? -stride : stride;
    last += stride * (placed.shape[axis] - 1);
    stride = stride * placed.shape[axis] + (layout == Layout::Padded && axis + 3 > rank ? 1 : 0);
  }
  if (count_of(placed.shape) > 0) {
    region.begin = layout == Layout::Reversed ? -last : 0;
    region.end = region.begin + last + 1;
  }
  const int64_t lead = layout == Layout::Plain ? 0 : 1;
  placed.storage = Storage((lead + region.end - region.begin) * region.element_bytes);
  region.origin = placed.storage.data() + (lead - region.begin) * region.element_bytes;
}

void Buffers::for_each_run(const Placed& placed, const std::function<void(std::byte*, size_t)>& visit) {
  size_t outer = placed.shape.size();
  int64_t run = 1;
  while (outer > 0 && placed.strides[outer - 1] == run) run *= placed.shape[--outer];
  const int64_t count = count_of(placed.shape);
  std::vector<int64_t> at(outer);
  int64_t offset = 0;
  for (int64_t done = 0; done < count; done += run) {
    visit(placed.region.at(offset), run * placed.region.element_bytes);
    for (size_t axis = outer; axis-- > 0;) {
      offset += placed.strides[axis];
      if (++at[axis] < placed.shape[axis]) break;
      offset -= placed.strides[axis] * std::exchange(at[axis], 0);
    }
  }
}

bool Buffers::is_contiguous(int buffer) const {
  const Placed& placed = placed_[buffer];
  int64_t expected = 1;
  for (size_t axis = placed.strides.size(); axis-- > 0;) {
    if (placed.shape[axis] != 1 && placed.strides[axis] != expected) return false;
    expected *= placed.shape[axis];
  }
  return true;
}

bool Buffers::is_aligned(int buffer) const {
  return reinterpret_cast<uintptr_t>(region(buffer).origin) % kVectorBytes == 0;
}

bool Buffers::overlap(int first, int second) const {
  const Region& a = region(first);
  const Region& b = region(second);
  return std::max(a.at(a.begin), b.at(b.begin)) < std::min(a.at(a.end), b.at(b.end));
}

void Buffers::swap(int first, int second) {
  std::swap(placed_[first].region.origin, placed_[second].region.origin);
}

interpret::Arrays Buffers::take_outputs() {
  const tensor::Function& function = program_.plan.function;
  interpret::Arrays outputs;
  for (size_t number = 0; number < placed_.size(); ++number) {
    const loops::Buffer& buffer = program_.buffers[number];
    if (buffer.kind != Kind::Result && buffer.kind != Kind::Inout) continue;
    const Placed& placed = placed_[number];
    const std::string& name = buffer.kind == Kind::Result ? function.results[buffer.position].name
                                                          : function.parameters[buffer.position].name;
    interpret::Array& array = outputs[name] = {buffer.type, placed.shape, {}};
    const std::byte* gap = placed.region.origin;
    for_each_run(placed, [&](const std::byte* from, size_t bytes) {
      if (gap < from && !is_poisoned(gap, from)) {
        throw InternalError(fmt::format("a kernel wrote between the elements of {}", name));
      }
      gap = from + bytes;
      array.bytes.insert(array.bytes.end(), from, gap);
    });
  }
  return outputs;
}

}  // namespace tdslc::simulate
