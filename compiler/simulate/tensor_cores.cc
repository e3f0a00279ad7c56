#include "compiler/simulate/tensor_cores.h"

#include <cstring>
#include <numeric>

#include "runtime/numbers.h"

namespace tdslc::simulate {

namespace {

constexpr int64_t kWarpRows = 16;

double element_value(Type type, uint64_t bits) {
  switch (type) {
    case Type::BF16:
      return from_bits<tdsl::bf16>(bits);
    case Type::F16:
      return from_bits<tdsl::f16>(bits);
    case Type::F32:
      return from_bits<float>(bits & ~uint64_t{0x1fff});
    case Type::I8:
      return from_bits<int8_t>(bits);
    case Type::U8:
      return from_bits<uint8_t>(bits);
    default:
      return from_bits<double>(bits);
  }
}

// Rows of an operand, each `depth` long.
struct Rows {
  int64_t depth;
  std::vector<double> values;

  Rows(int64_t count, int64_t length) : depth(length), values(count * length) {}
  double* row(int64_t number) { return &values[number * depth]; }
};

// Adds the products of 16 rows of `a` with every row of `b` to the warp's fragments of sums.
void accumulate(Block& block, Warp& warp, int memory, int64_t first, Rows& a, Rows& b) {
  const Type type = block.tape().kernel->memories[memory].type;
  for (int64_t cell = 0; cell < std::ssize(b.values) / b.depth / 2; ++cell) {
    Register& sums = warp.registers[block.private_register(warp, 0, memory, first + cell)];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const double* left = a.row(cell / 2 % 2 * 8 + lane / 4);
      const double sum =
          std::inner_product(left, left + a.depth, b.row(cell / 4 * 8 + lane % 4 * 2 + cell % 2), 0.0);
      if (type == Type::F32) sums[lane] = to_bits(static_cast<float>(from_bits<float>(sums[lane]) + sum));
      if (type == Type::F64) sums[lane] = to_bits(from_bits<double>(sums[lane]) + sum);
      if (type == Type::I32) sums[lane] = static_cast<uint32_t>(sums[lane] + static_cast<int64_t>(sum));
    }
  }
}

// The operand that so many of each thread's units hold, of 8 rows or 16.
Rows from_fragments(Block& block, Warp& warp, Type type, int memory, int64_t first, int64_t row_halves,
                    int64_t count) {
  const int64_t per_unit = std::max(1, 4 / bytes_of(type));
  Rows rows(8 * row_halves, count / row_halves * 4 * per_unit);
  for (int64_t unit = 0; unit < count; ++unit) {
    const Register& units = warp.registers[block.private_register(warp, 0, memory, first + unit)];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      double* to = rows.row(unit % row_halves * 8 + lane / 4) + (unit / row_halves * 4 + lane % 4) * per_unit;
      for (int64_t element = 0; element < per_unit; ++element)
        to[element] = element_value(type, units[lane] >> element * 8 * bytes_of(type));
    }
  }
  return rows;
}

}  // namespace

bool is_private(const Block& block, int memory) {
  return block.tape().kernel->memories[memory].space == loops::Memory::Space::Private;
}

void round_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp) {
  const loops::Matrix& statement = *instruction.statement;
  const auto rounded = [&](int64_t cell, int lane) -> uint64_t {
    const auto value = from_bits<float>(warp.registers[block.private_register(
        warp, 0, statement.reads[0].memory, instruction.reads[0].at(warp, 0) + cell)][lane]);
    return static_cast<Type>(statement.options[0]) == Type::BF16 ? tdsl::bf16(value).bits
                                                                 : tdsl::f16(value).bits;
  };
  for (int64_t word = 0; word < statement.options[1] / 2; ++word) {
    Register& words = warp.registers[block.private_register(warp, 0, statement.writes[0].memory,
                                                            instruction.writes[0].at(warp, 0) + word)];
    for (int lane = 0; lane < kWarpSize; ++lane)
      words[lane] = rounded(2 * word, lane) | rounded(2 * word + 1, lane) << 16;
  }
}

void load_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp) {
  block.expect_whole_warp(warp, "a load of fragments");
  const loops::Matrix& statement = *instruction.statement;
  const int memory = statement.reads[0].memory;
  uint16_t lines[kWarpSize][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int64_t elements = 16 / block.region(memory).element_bytes;
    std::memcpy(
        lines[lane],
        block.touch(warp, lane, memory, instruction.reads[0].at(warp, lane), elements, Block::Use::Read, 16),
        16);
  }
  for (int matrix = 0; matrix < 4; ++matrix) {
    Register& words = warp.registers[block.private_register(warp, 0, statement.writes[0].memory,
                                                            instruction.writes[0].at(warp, 0) + matrix)];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto half = [&](int which) -> uint64_t {
        const int column = lane % 4 * 2 + which;
        return statement.options[0] != 0 ? lines[matrix * 8 + column][lane / 4]
                                         : lines[matrix * 8 + lane / 4][column];
      };
      words[lane] = half(0) | half(1) << 16;
    }
  }
}

void multiply_fragments(Block& block, const MatrixInstruction& instruction, Warp& warp) {
  block.expect_whole_warp(warp, "a product of fragments");
  const loops::Matrix& statement = *instruction.statement;
  const auto type = static_cast<Type>(statement.options[0]);
  const auto gather = [&](size_t side, int64_t row_halves) {
    return from_fragments(block, warp, type, statement.reads[side].memory,
                          instruction.reads[side].at(warp, 0), row_halves, 2 * row_halves);
  };
  Rows a = gather(0, 2);
  Rows b = gather(1, 1);
  accumulate(block, warp, statement.writes[0].memory, instruction.writes[0].at(warp, 0), a, b);
}

void multiply_slabs(Block& block, const loops::Matrix& statement, Warp& warp, int64_t sums,
                    std::array<int64_t, 2> operands) {
  const auto gather = [&](size_t side, int64_t first_row, int64_t count) {
    const int memory = statement.reads[side].memory;
    const Type type = block.region(memory).type;
    const int64_t bytes = bytes_of(type);
    const int64_t depth = loops::kBoxLineBytes / bytes;
    const std::byte* slabs = block.touch(warp, 0, memory, operands[side],
                                         std::max(count, loops::kSlabRows) * depth, Block::Use::Read);
    Rows rows(count, depth);
    for (int64_t row = first_row; row < first_row + count; ++row) {
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t transposed =
            (row / loops::kSlabRows * depth + k) * loops::kSlabRows + row % loops::kSlabRows;
        uint64_t bits = 0;
        std::memcpy(
            &bits,
            slabs + swizzled((statement.options[1 + side] != 0 ? transposed : row * depth + k) * bytes),
            bytes);
        rows.row(row - first_row)[k] = element_value(type, bits);
      }
    }
    return rows;
  };
  Rows a = is_private(block, statement.reads[0].memory)
               ? from_fragments(block, warp, block.region(statement.reads[1].memory).type,
                                statement.reads[0].memory, operands[0], 2, loops::kSlabCells / 2)
               : gather(0, warp.number % 4 * kWarpRows, kWarpRows);
  Rows b = gather(1, 0, statement.options[0]);
  for (int64_t cell = 0; statement.options[3] == 0 && cell < statement.options[0] / 2; ++cell) {
    warp.registers[block.private_register(warp, 0, statement.writes[0].memory, sums + cell)].fill(0);
  }
  accumulate(block, warp, statement.writes[0].memory, sums, a, b);
}

}  // namespace tdslc::simulate
