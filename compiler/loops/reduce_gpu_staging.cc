#include "compiler/loops/reduce_gpu_staging.h"

#include <algorithm>

namespace tdslc::loops::gpu {

std::vector<Touch> runs_of(VariantBuilder& variant, const Rows& rows) {
  if (!rows.is_plane()) return {};
  const sym::Expr in_order = rows.axes[0].index * rows.inner[0].extent + rows.inner[0].index;
  std::vector<Touch> runs = rows.touches(variant);
  std::erase_if(runs, [&](const Touch& touch) {
    return touch.offset != in_order || touch.is_nested || (touch.read && !touch.read.guard().is(1));
  });
  const auto is_plain = [&](const plan::Output& output) {
    const auto writes_it = [&](const Touch& touch) { return !touch.read && touch.tensor == output.tensor; };
    return output.condition.is(1) && std::ranges::count_if(runs, writes_it) == 1;
  };
  return std::ranges::all_of(rows.element_outputs, is_plain) ? runs : std::vector<Touch>();
}

Staging::Staging(Builder& builder, const Rows& rows, int64_t threads, int64_t capacity)
    : builder_(builder), down_(rows.axes[0]), along_(rows.inner[0]), threads_(threads), capacity_(capacity) {
  for (const Touch& touch : runs_of(builder.variant(), rows)) {
    const std::string name = builder.kernel().memories[builder.memory_of(touch.tensor)].name + "_rows";
    (touch.read ? reads_ : writes_)
        .push_back({touch, builder.allocate(Memory::Space::Shared, name, touch.type, capacity)});
  }
}

void Staging::fill(sym::Expr first_row, sym::Expr count) {
  const sym::Expr lanes = builder_.lanes();
  first_row_ = first_row;
  start_ = builder_.let("start", sym::floordiv(first_row, lanes) * along_.extent) * lanes;
  cells_ = builder_.let("cells", sym::min(down_.extent - first_row, count) * along_.extent);
  copy(reads_, true);
  builder_.emit(Barrier{});
}

void Staging::prefetch(sym::Expr rows_ahead) {
  constexpr int64_t kSectorsBytes = 64;
  for (const Stage& stage : reads_) {
    const int64_t apart = kSectorsBytes / bytes_of(stage.touch.type);
    for (int64_t done = 0; done < capacity_; done += threads_ * apart) {
      const sym::Expr cell = done + builder_.thread() * apart;
      const sym::Expr offset = start_ + rows_ahead * along_.extent + cell;
      builder_.branch(both(less(cell, cells_), less(offset, down_.extent * along_.extent)),
                      [&] { builder_.emit(Prefetch{{builder_.memory_of(stage.touch.tensor), offset}}); });
    }
  }
}

void Staging::recall(const Point& row, const Layout& cells) {
  for (const Stage& stage : reads_) {
    for (const Point& cell : cells)
      builder_.remember(at(cell, at(row, stage.touch.read)), builder_.load(place_of(stage, row, cell)));
  }
}

void Staging::put(const Point& row, const Layout& cells, const Outputs& outputs) {
  for (const Point& cell : cells) {
    for (size_t k = 0; k < outputs.size(); ++k)
      builder_.store(place_of(writes_[k], row, cell), at(cell, outputs[k].value));
  }
}

void Staging::drain() {
  builder_.emit(Barrier{});
  copy(writes_, false);
}

Access Staging::place_of(const Stage& stage, const Point& row, const Point& cell) {
  const sym::Expr start = (row.coordinates.at(down_.index) - first_row_) * along_.extent;
  return builder_.access(stage.memory, start + cell.coordinates.at(along_.index), cell.is_inside);
}

void Staging::copy(const std::vector<Stage>& stages, bool inward) {
  const int64_t lanes = *builder_.lanes().constant();
  const sym::Expr thread = builder_.thread();
  // Whole vectors, and then the cells that the last rows may leave.
  std::vector<std::pair<sym::Expr, Value>> places;
  for (int64_t done = 0; done < capacity_; done += threads_ * lanes) {
    const sym::Expr first = done + thread * lanes;
    places.emplace_back(first + builder_.lane(), at_most(first + lanes, cells_));
  }
  places.emplace_back(cells_ - 1 - thread, less(thread, sym::mod(cells_, lanes)));

  std::vector<std::pair<Access, Value>> writes;
  for (const Stage& stage : stages) {
    for (const auto& [cell, exists] : places) {
      const Access near = builder_.access(stage.memory, cell, exists);
      const Access far = builder_.access(builder_.memory_of(stage.touch.tensor), start_ + cell, exists);
      writes.emplace_back(inward ? near : far, builder_.load(inward ? far : near));
    }
  }
  for (const auto& [to, value] : writes) builder_.store(to, value);
}

}  // namespace tdslc::loops::gpu
