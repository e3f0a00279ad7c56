#include "compiler/simulate/block.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/base/error.h"

namespace tdslc::simulate {
namespace {

using Combine = tensor::Update::Combine;
using Kind = ElementAccess::Kind;
using tensor::Op;

// A real value, or the parts of a complex one.
using Cell = std::array<uint64_t, 2>;

uint64_t combine_parts(Op op, Type type, uint64_t a, uint64_t b) {
  const Type wide = widened(type);
  const auto convert = [](Type to, Type from, uint64_t bits) {
    return to == from ? bits : apply_to_bits(Op::Cast, to, {&from, 1}, {&bits, 1});
  };
  const std::array<Type, 2> types = {wide, wide};
  const std::array<uint64_t, 2> operands = {convert(wide, type, a), convert(wide, type, b)};
  return convert(type, wide, apply_to_bits(op, wide, types, operands));
}

Cell combined(Combine combine, Type type, Cell old, Cell value) {
  const auto of = [&](Op op, uint64_t a, uint64_t b) { return combine_parts(op, part_of(type), a, b); };
  const bool is_logic = type == Type::Bool;
  switch (combine) {
    case Combine::Add:
      return {of(is_logic ? Op::Or : Op::Add, old[0], value[0]),
              is_complex(type) ? of(Op::Add, old[1], value[1]) : 0};
    case Combine::Mul:
      if (!is_complex(type)) return {of(is_logic ? Op::And : Op::Mul, old[0], value[0])};
      return {of(Op::Sub, of(Op::Mul, old[0], value[0]), of(Op::Mul, old[1], value[1])),
              of(Op::Add, of(Op::Mul, old[0], value[1]), of(Op::Mul, old[1], value[0]))};
    case Combine::Max:
      return {of(is_logic ? Op::Or : Op::Max, old[0], value[0])};
    case Combine::Min:
      return {of(is_logic ? Op::And : Op::Min, old[0], value[0])};
    default:
      return value;
  }
}

}  // namespace

Mask ballot(const Register& condition) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= static_cast<Mask>(condition[lane] & 1) << lane;
  return mask;
}

Block::Block(const Tape& tape, std::vector<Region> regions, int threads,
             const std::map<sym::Expr, int64_t>& host_values, uint64_t& now)
    : tape_(tape),
      regions_(std::move(regions)),
      warps_((threads + kWarpSize - 1) / kWarpSize),
      host_values_(host_values),
      now_(now) {
  for (size_t place = 0; place < regions_.size(); ++place) {
    const loops::Memory& memory = tape.kernel->memories[place];
    Region& region = regions_[place];
    if (memory.space == loops::Memory::Space::Shared) {
      if (!memory.count.constant()) fail(fmt::format("the size of {} is not a constant", memory.name));
      region = {memory.name, memory.type, bytes_of(memory.type), nullptr, 0, *memory.count.constant(), true};
      region.origin = shared_.emplace_back(region.end * region.element_bytes).data();
    }
    if (memory.space == loops::Memory::Space::Private || !tape.is_written[place]) continue;
    region.histories = histories_.emplace_back(region.end - region.begin).data();
    // Two of a kernel's memories may be one buffer.
    for (size_t other = 0; other < regions_.size() && !region.is_shared; ++other) {
      const loops::Memory& twin = tape.kernel->memories[other];
      if (twin.space == memory.space && twin.buffer == memory.buffer)
        regions_[other].histories = region.histories;
    }
  }

  for (size_t number = 0; number < warps_.size(); ++number) {
    Warp& warp = warps_[number];
    warp.number = static_cast<int>(number);
    const int count = std::min(kWarpSize, threads - warp.thread(0));
    warp.threads = kWholeWarp >> (kWarpSize - count);
    warp.registers.resize(tape.register_count);
    warp.scalars.resize(tape.scalar_count);
    for (const auto& [bits, place] : tape.constant_registers) warp.registers[place].fill(bits);
    for (const auto& [value, place] : tape.constant_scalars) warp.scalars[place] = value;
    for (const auto& [variable, place] : tape.host_scalars) warp.scalars[place] = host_value(variable);
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp.registers[tape.thread_register][lane] = warp.thread(lane);
  }
}

int64_t Block::host_value(sym::Expr expr) const {
  return sym::evaluate(expr, [&](sym::Expr variable) {
    if (!host_values_.contains(variable)) fail("nothing binds " + variable.name());
    return host_values_.at(variable);
  });
}

void Block::restart(int64_t number) {
  number_ = number;
  turns_ = 0;
  start_time_ = ++now_;
  for (Storage& storage : shared_) storage.poison();
  for (Warp& warp : warps_) {
    warp.state = Warp::State::Running;
    warp.next = 0;
    warp.active = warp.threads;
    warp.time = start_time_;
    warp.scalars[tape_.block_scalar] = number;
    for (size_t memory = 0; memory < regions_.size(); ++memory) {
      const Tape::PrivateRun run = tape_.private_runs[memory];
      const Type type = tape_.kernel->memories[memory].type;
      if (run.elements == 0) continue;
      const uint64_t poison = kPoison >> (64 - 8 * bytes_of(part_of(type)));
      const int64_t count = run.elements * (is_complex(type) ? 2 : 1);
      for (int64_t place = 0; place < count; ++place) warp.registers[run.first + place].fill(poison);
    }
  }
}

void Block::fail(const std::string& problem) const {
  throw InternalError(fmt::format("kernel {}, block {}: {}", tape_.kernel->name, number_, problem));
}

void Block::fail(const Warp& warp, int lane, const std::string& problem) const {
  fail(fmt::format("thread {} {}", warp.thread(lane), problem));
}

void Block::expect_whole_warp(const Warp& warp, const std::string& what) const {
  if (warp.active != kWholeWarp)
    fail(warp, std::countr_one(warp.active), "does not reach " + what + " with its warp");
}

Stamp Block::stamp_of(const Warp& warp, int lane) {
  return {.time = warp.time, .thread = static_cast<uint64_t>(warp.thread(lane))};
}

void Block::release(Warp& warp, Clock& clock) {
  warp.time = ++now_;
  for (size_t other = 0; other < warps_.size(); ++other)
    clock[other] = std::max(clock[other], warp.known[other]);
  clock[warp.number] = warp.time;
}

void Block::acquire(Warp& warp, const Clock& clock) {
  for (int other = 0; other < kMostWarps; ++other)
    warp.known[other] = std::max(warp.known[other], clock[other]);
}

inline bool Block::precedes(Stamp stamp, const Warp& warp, int lane, const Region& region) const {
  if (stamp.time < start_time_) return stamp.time == 0 || region.is_shared;
  if (stamp.is_in_flight) return false;
  return stamp.thread == static_cast<uint64_t>(warp.thread(lane)) ||
         stamp.time < warp.known[stamp.thread / kWarpSize];
}

void Block::fail_race(const Warp& warp, int lane, const Region& region, int64_t offset, Use use,
                      Stamp earlier, bool was_write) const {
  std::string other =
      earlier.time < start_time_ ? "another block" : fmt::format("thread {}", +earlier.thread);
  if (earlier.is_in_flight) other = "an asynchronous copy of " + other;
  fail(warp, lane,
       fmt::format("{} {}[{}] in a race with a {} by {}", use == Use::Read ? "reads" : "writes", region.name,
                   offset, was_write ? "write" : "read", other));
}

inline void Block::record(const Warp& warp, int lane, const Region& region, int64_t offset, Use use) {
  History& history = region.histories[offset - region.begin];
  const auto is_past = [&](Stamp stamp) { return precedes(stamp, warp, lane, region); };
  const bool both_are_atomic = use == Use::Atomic && history.write.is_atomic;
  if (!both_are_atomic && !is_past(history.write))
    fail_race(warp, lane, region, offset, use, history.write, true);

  Stamp stamp = stamp_of(warp, lane);
  if (use == Use::Read) {
    (is_past(history.read) ? history.read : history.other_read) = stamp;
    return;
  }
  for (const Stamp read : {history.read, history.other_read}) {
    if (!is_past(read)) fail_race(warp, lane, region, offset, use, read, false);
  }
  stamp.is_atomic = use == Use::Atomic ? 1 : 0;
  // An atomic write that is not past still races with this thread's next read, so it stays.
  if (!both_are_atomic || is_past(history.write)) history.write = stamp;
}

void Block::check_place(const Warp& warp, int lane, const Region& region, int64_t offset, int64_t count,
                        int alignment) const {
  if (offset < region.begin || offset > region.end - count) {
    fail(
        warp, lane,
        fmt::format("uses {}[{}], which is out of bounds {}..{}", region.name,
                    offset < region.begin ? offset : std::max(offset, region.end), region.begin, region.end));
  }
  if ((reinterpret_cast<uintptr_t>(region.at(offset)) & (alignment - 1)) != 0) {
    fail(warp, lane,
         fmt::format("uses {}[{}], which is not aligned to {} bytes", region.name, offset, alignment));
  }
}

std::byte* Block::touch(const Warp& warp, int lane, int memory, int64_t offset, int64_t count, Use use,
                        int alignment) {
  const Region& region = regions_[memory];
  check_place(warp, lane, region, offset, count, alignment);
  if (region.histories != nullptr) {
    for (int64_t element = 0; element < count; ++element) record(warp, lane, region, offset + element, use);
  }
  return region.at(offset);
}

Block::PendingWrite Block::start_write(const Warp& warp, int lane, int memory, int64_t offset,
                                       std::span<const std::byte> bytes, int alignment) {
  const Region& region = regions_[memory];
  const int64_t count = static_cast<int64_t>(bytes.size()) / region.element_bytes;
  touch(warp, lane, memory, offset, count, Use::Write, alignment);
  History* first = region.histories + (offset - region.begin);
  for (History& history : std::span(first, count)) history.write.is_in_flight = 1;
  return {memory, offset, {bytes.begin(), bytes.end()}, stamp_of(warp, lane)};
}

void Block::land(const PendingWrite& write, Stamp stamp) {
  const Region& region = regions_[write.memory];
  std::ranges::copy(write.bytes, region.at(write.offset));
  History* first = region.histories + (write.offset - region.begin);
  for (History& history : std::span(first, write.bytes.size() / region.element_bytes)) history.write = stamp;
}

int Block::private_register(const Warp& warp, int lane, int memory, int64_t offset) const {
  const Tape::PrivateRun run = tape_.private_runs[memory];
  const loops::Memory& declared = tape_.kernel->memories[memory];
  if (offset < 0 || offset >= run.elements) {
    fail(warp, lane,
         fmt::format("uses {}[{}], which is out of bounds 0..{}", declared.name, offset, run.elements));
  }
  return run.first + static_cast<int>(declared.type >= Type::C64 ? 2 * offset : offset);
}

void Block::access_private(const ElementAccess& access, Warp& warp, Mask lanes) {
  std::vector<Register>& registers = warp.registers;
  const auto place_at = [&](int lane) {
    return private_register(warp, lane, access.memory, access.offset.at(warp, lane));
  };
  const auto [real, imag] = access.data;
  if (access.offset.varying == kNone && imag == kNone && lanes == warp.threads &&
      access.kind != Kind::Accumulate) {
    Register& cell = registers[place_at(0)];
    (access.kind == Kind::Load ? registers[real] : cell) = access.kind == Kind::Load ? cell : registers[real];
    return;
  }
  for_each_lane(lanes, [&](int lane) {
    const int place = place_at(lane);
    const Cell old = {registers[place][lane], imag == kNone ? 0 : registers[place + 1][lane]};
    if (access.kind == Kind::Load) {
      registers[real][lane] = old[0];
      if (imag != kNone) registers[imag][lane] = old[1];
      return;
    }
    const Cell value = combined(access.combine, tape_.kernel->memories[access.memory].type, old,
                                {registers[real][lane], imag == kNone ? 0 : registers[imag][lane]});
    registers[place][lane] = value[0];
    if (imag != kNone) registers[place + 1][lane] = value[1];
  });
}

// `Bits` has the size of a real element, or of a complex one's part.
template <class Bits>
void Block::access_region(const ElementAccess& access, Warp& warp, Mask lanes) {
  const Region& region = regions_[access.memory];
  const Use write = access.kind == Kind::Accumulate || region.may_collide ? Use::Atomic : Use::Write;
  const Use use = access.kind == Kind::Load ? Use::Read : write;
  Register& real = warp.registers[access.data.real];
  Register* imag = access.data.imag == kNone ? nullptr : &warp.registers[access.data.imag];
  const auto get = [](const std::byte* from) {
    Bits bits;
    std::memcpy(&bits, from, sizeof bits);
    return uint64_t{bits};
  };

  for_each_lane(lanes, [&](int lane) {
    const int64_t offset = access.offset.at(warp, lane);
    if (offset < region.begin || offset >= region.end || access.alignment > 1) {
      check_place(warp, lane, region, offset, 1, access.alignment);
    }
    if (region.histories != nullptr) record(warp, lane, region, offset, use);
    std::byte* bytes = region.at(offset);
    if (use == Use::Read) {
      real[lane] = get(bytes);
      if (imag != nullptr) (*imag)[lane] = get(bytes + sizeof(Bits));
      return;
    }
    Cell value = {real[lane], imag == nullptr ? 0 : (*imag)[lane]};
    if (use == Use::Atomic) {
      value = combined(access.combine, region.type,
                       {get(bytes), imag == nullptr ? 0 : get(bytes + sizeof(Bits))}, value);
    }
    std::memcpy(bytes, value.data(), sizeof(Bits));
    if (imag != nullptr) std::memcpy(bytes + sizeof(Bits), &value[1], sizeof(Bits));
  });
}

void Block::execute(const ElementAccess& access, Warp& warp) {
  const Mask lanes =
      access.condition == kNone ? warp.active : warp.active & ballot(warp.registers[access.condition]);
  if (access.kind == Kind::Load && lanes != warp.active) {
    warp.registers[access.data.real].fill(0);
    if (access.data.imag != kNone) warp.registers[access.data.imag].fill(0);
  }
  if (tape_.private_runs[access.memory].first != kNone) return access_private(access, warp, lanes);
  switch (regions_[access.memory].element_bytes / (access.data.imag == kNone ? 1 : 2)) {
    case 1:
      return access_region<uint8_t>(access, warp, lanes);
    case 2:
      return access_region<uint16_t>(access, warp, lanes);
    case 4:
      return access_region<uint32_t>(access, warp, lanes);
    default:
      return access_region<uint64_t>(access, warp, lanes);
  }
}

}  // namespace tdslc::simulate
