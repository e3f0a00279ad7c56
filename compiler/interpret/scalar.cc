#include "compiler/interpret/scalar.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tdslc::interpret {
namespace {

using tensor::Op;
using Block = std::array<uint32_t, 4>;

uint32_t low(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

// The block that holds the number for a seed and its counters, packed as the manual says.
Block random_block(uint64_t seed, const std::array<uint64_t, 4>& counters) {
  const auto [a, b, c, d] = counters;
  const uint64_t group = d >> 2;
  Block block = {low(group), low(c), low(b), low(a)};
  const Block rest = {high(group), high(c), high(b), high(a)};
  if (rest != Block{}) {
    const Block hashed = philox({~low(seed), ~high(seed)}, rest);
    for (size_t i = 0; i < block.size(); ++i) block[i] ^= hashed[i];
  }
  return philox({low(seed), high(seed)}, block);
}

double fraction(uint32_t word) { return (word >> 8) * 0x1p-24; }

// cos(2 * pi * turns), and exactly 0 where it should be.
double cosine_of_turns(double turns) {
  return std::sin(2 * std::numbers::pi * (0.25 - std::abs(turns - std::nearbyint(turns))));
}

Scalar random_number(Op op, std::span<const Scalar> operands) {
  std::array<uint64_t, 4> counters;
  counters.fill(0xffffffff);
  const std::span<const Scalar> given = operands.subspan(1);
  std::ranges::transform(given, counters.end() - given.size(), &Scalar::integer);
  const Block block = random_block(operands[0].integer, counters);
  const size_t word = counters[3] & 3;
  if (op == Op::RandomBits) return {block[word]};
  if (op == Op::Uniform) return {0, fraction(block[word])};
  const double radius = std::sqrt(-2 * std::log(fraction(block[word & 2]) + 0x1p-24));
  const double turns = fraction(block[word | 1]) - (word % 2 == 0 ? 0 : 0.25);
  return {0, tensor::round_to(Type::F32, radius * cosine_of_turns(turns))};
}

}  // namespace

Block philox(std::array<uint32_t, 2> key, Block block) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t left = uint64_t{0xd2511f53} * block[0];
    const uint64_t right = uint64_t{0xcd9e8d57} * block[2];
    block = {high(right) ^ block[1] ^ key[0], low(right), high(left) ^ block[3] ^ key[1], low(left)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return block;
}

Scalar evaluate(Op op, Type type, Type operand_type, std::span<const Scalar> operands) {
  switch (op) {
    case Op::Select:
      return operands[operands[0].integer != 0 ? 1 : 2];
    case Op::Cast:
      return tensor::convert(type, operand_type, operands[0]);
    case Op::Bitcast:
      return tensor::from_bits(type, tensor::to_bits(operand_type, operands[0]));
    case Op::RandomBits:
    case Op::Uniform:
    case Op::Normal:
      return random_number(op, operands);
    case Op::StopGrad:
      return operands[0];
    default:
      return tensor::compute(op, operand_type, operands[0], operands[operands.size() > 1 ? 1 : 0],
                             operands.back());
  }
}

Scalar evaluate(tensor::Value node, std::span<const Scalar> operands) {
  return evaluate(node.op(), node.type(), node[0].type(), operands);
}

}  // namespace tdslc::interpret
